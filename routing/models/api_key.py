import hashlib
import secrets
from collections.abc import Collection
from typing import Self

from django.core.validators import MinValueValidator
from django.db import models, transaction
from simple_history.models import HistoricalRecords

from routing.models.task import Task

SHOWN_CHARS = 12


class Scope(models.TextChoices):
    ROUTE = "route", "Route requests and report outcomes"
    FEEDBACK = "feedback", "Send users' feedback"
    AUDIT = "audit", "Send audit verdicts"
    READ = "read", "Read decisions, tasks, alerts and metrics"


def digest_of(secret: str) -> str:
    # A secret is 256 random bits, so a slow password hash would add nothing but latency.
    return hashlib.sha256(secret.encode()).hexdigest()


class ApiKey(models.Model):
    name = models.CharField(max_length=200)
    prefix = models.CharField("starts with", max_length=SHOWN_CHARS, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    scopes = models.JSONField(default=list)
    tasks = models.ManyToManyField(Task, blank=True, related_name="keys", help_text="None chosen: every task.")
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

    def generate_secret(self) -> str:
        """Give this key a new secret and return it: only its digest is kept."""
        secret = f"slar_{secrets.token_hex(32)}"
        self.prefix, self.digest = secret[:SHOWN_CHARS], digest_of(secret)
        return secret

    @classmethod
    def issue(
        cls, name: str, *, scopes: Collection[str] = tuple(Scope.values), tasks: Collection[Task] = ()
    ) -> tuple[Self, str]:
        key = cls(name=name, scopes=list(scopes))
        secret = key.generate_secret()
        with transaction.atomic():  # Without its tasks, the key would be good for all of them.
            key.save()
            key.tasks.set(tasks)
        return key, secret
