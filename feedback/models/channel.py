from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.db import models
from django.utils.crypto import salted_hmac
from simple_history.models import HistoricalRecords

from feedback.models.alert import Alert, Severity
from routing.models import Task


def _seal() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("channel", "URL", algorithm="sha256").digest()))


class Channel(models.Model):
    """Where alerts go. Its URL is sealed with the secret key, so a copy of the database does not give it away."""

    name = models.CharField(max_length=200, unique=True)
    sealed_url = models.TextField(editable=False)
    service = models.CharField(max_length=100, editable=False)
    url_set_at = models.DateTimeField("URL entered", editable=False)
    tasks = models.ManyToManyField(
        Task,
        blank=True,
        related_name="channels",
        help_text="None chosen: every task. Alerts about the whole installation go to every channel.",
    )
    severity = models.CharField(
        max_length=10,
        choices=[(Severity.WARNING, "Warnings and critical alerts"), (Severity.CRITICAL, "Critical alerts only")],
        default=Severity.WARNING,
    )
    enabled = models.BooleanField(default=True)

    history = HistoricalRecords(m2m_fields=[tasks], excluded_fields=["sealed_url"])

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def seal(self, url: str) -> None:
        self.sealed_url = _seal().encrypt(url.encode()).decode()

    def unsealed_url(self) -> str | None:
        """None if it was sealed with another secret key."""
        try:
            return _seal().decrypt(self.sealed_url).decode()
        except InvalidToken:
            return None

    def wants(self, alert: Alert) -> bool:
        task_ids = {task.pk for task in self.tasks.all()}
        about_its_task = not task_ids or alert.task_id is None or alert.task_id in task_ids
        return self.enabled and about_its_task and self.severity in (Severity.WARNING, alert.severity)
