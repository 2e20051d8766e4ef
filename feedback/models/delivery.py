from django.db import models

from feedback.models.alert import Alert, Severity


class Event(models.TextChoices):
    OPENED = "opened"
    REMINDER = "reminder"
    RESOLVED = "resolved"
    TEST = "test"


class DeliveryQuerySet(models.QuerySet["Delivery"]):
    def pending(self) -> DeliveryQuerySet:
        return self.filter(due_at__isnull=False)

    def failing(self) -> DeliveryQuerySet:
        return self.pending().exclude(error="")


class Delivery(models.Model):
    """One message to one destination. It is stored in the commit that changes its alert, so no crash can lose it."""

    alert = models.ForeignKey(Alert, models.CASCADE, null=True, related_name="deliveries")  # Null for a test.
    destination = models.CharField(max_length=40, db_index=True)  # A key that says nothing about the URL.
    destination_name = models.CharField("channel", max_length=200)
    event = models.CharField(max_length=10, choices=Event)
    severity = models.CharField(max_length=10, choices=Severity, blank=True)
    title = models.TextField()
    body = models.TextField()
    created_at = models.DateTimeField("queued")
    due_at = models.DateTimeField("next attempt", null=True, db_index=True)  # Null once sent or given up.
    attempts = models.PositiveIntegerField(default=0)
    sent_at = models.DateTimeField("sent", null=True)
    error = models.CharField("last failure", max_length=300, blank=True)

    objects = DeliveryQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "deliveries"
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"{self.get_event_display()}, to {self.destination_name}"

    @property
    def state(self) -> str:
        if self.sent_at:
            return "Sent"
        if self.due_at is None:
            return "Failed"
        return "Retrying" if self.error else "Waiting"
