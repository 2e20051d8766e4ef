import hashlib
import re
import secrets
from collections.abc import Collection
from typing import Self

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models, transaction
from simple_history.models import HistoricalRecords

from routing.models.task import Task

SHOWN_CHARS = 12
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*://(?:[a-z0-9_.-]+|\[[0-9a-f:]+\])(?::[1-9][0-9]{0,4})?)/?")
_DEFAULT_PORT = re.compile(r"(http://.*):80|(https://.*):443")


class Scope(models.TextChoices):
    ROUTE = "route", "Route requests and report outcomes"
    FEEDBACK = "feedback", "Send users' feedback"
    AUDIT = "audit", "Send audit verdicts"
    READ = "read", "Read decisions, tasks, alerts and metrics"


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow password hash would add nothing but latency.
    return hashlib.sha256(secret.encode()).hexdigest()


def _as_browsers_send(origin: str) -> str:
    """Origins are compared as text, so one that is written in another way would never match."""
    if not (match := _ORIGIN.fullmatch(origin.lower())):
        problem = "Write it like https://shop.example.com, in ASCII, with no path or wildcard."
        raise ValidationError({"origins": f"{origin!r} is not an origin. {problem}"})
    return (default[1] or default[2]) if (default := _DEFAULT_PORT.fullmatch(match[1])) else match[1]


class ApiKey(models.Model):
    name = models.CharField(max_length=200)
    prefix = models.CharField("starts with", max_length=SHOWN_CHARS, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    scopes = models.JSONField(default=list)
    tasks = models.ManyToManyField(Task, blank=True, related_name="keys", help_text="None chosen: every task.")
    origins = models.TextField(
        "browser origins",
        blank=True,
        default="",
        help_text="The sites whose pages may send feedback with this key, one on each line, such as "
        "https://shop.example.com. Such a key must have the feedback scope alone.",
    )
    requests_per_minute = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1)], help_text="Empty: no limit."
    )
    monthly_cap_usd = models.FloatField(
        "monthly spend cap",
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="USD per UTC calendar month. Empty: no cap.",
    )
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True, editable=False)

    history = HistoricalRecords(m2m_fields=[tasks], excluded_fields=["digest"])

    class Meta:
        verbose_name = "API key"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.origins = "\n".join(map(_as_browsers_send, self.origins.replace(",", " ").split()))
        if self.origins and self.scopes != [Scope.FEEDBACK]:
            problem = "Every visitor can read a key that is in a page, so it must have the feedback scope alone."
            raise ValidationError({"origins": problem})

    def generate_secret(self) -> str:
        """Give this key a new secret and return it: only its digest is kept."""
        secret = f"slar_{secrets.token_hex(32)}"
        self.prefix, self.digest = secret[:SHOWN_CHARS], digest_of(secret)
        return secret

    @classmethod
    def issue(
        cls,
        name: str,
        *,
        scopes: Collection[str] = tuple(Scope.values),
        tasks: Collection[Task] = (),
        origins: str = "",
    ) -> tuple[Self, str]:
        key = cls(name=name, scopes=list(scopes), origins=origins)
        key.clean()
        secret = key.generate_secret()
        with transaction.atomic():  # Without its tasks, the key would be good for all of them.
            key.save()
            key.tasks.set(tasks)
        return key, secret
