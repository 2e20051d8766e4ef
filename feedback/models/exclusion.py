from datetime import timedelta
from typing import Any

from django.db import models
from simple_history.models import HistoricalRecords

from feedback.models.feedback import Feedback
from routing.ids import first_id_at
from routing.models import ApiKey, Decision, Task
from routing.models.links import MAX_ID_CHARS


class Exclusion(models.Model):
    """Decisions that an operator has taken out of the SLA and of learning: those that match every field given."""

    task = models.ForeignKey(
        Task, models.PROTECT, null=True, blank=True, related_name="+", help_text="Empty: every task."
    )
    user = models.CharField(
        max_length=MAX_ID_CHARS, blank=True, help_text="The id of a user, as the application sends it."
    )
    key = models.ForeignKey(
        ApiKey,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="+",
        help_text="Also sets aside the feedback that this key sent on other keys' decisions.",
    )
    start = models.DateTimeField(null=True, blank=True, help_text="Decisions made from this time on.")
    end = models.DateTimeField(null=True, blank=True, help_text="Decisions made before this time.")
    reason = models.CharField(max_length=500, help_text="Shown in every report that it touches.")
    lifted = models.BooleanField(default=False, help_text="Count these decisions again.")
    created_at = models.DateTimeField(auto_now_add=True)
    # Its decisions are first marked for restating. Once they are settled, their tasks are trained again.
    marked_at = models.DateTimeField(null=True, editable=False)
    applied_at = models.DateTimeField(null=True, editable=False)

    history = HistoricalRecords(excluded_fields=["marked_at", "applied_at"])

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(user="")
                | models.Q(key__isnull=False)
                | models.Q(start__isnull=False, end__isnull=False),
                name="exclusion_is_bounded",
                violation_error_message="Name a user, a key, or a period with both its ends.",
            ),
            models.CheckConstraint(
                condition=models.Q(start__lt=models.F("end")),
                name="exclusion_ends_after_start",
                violation_error_message="The end must come after the start.",
            ),
        ]

    def __str__(self) -> str:
        return self.reason

    def save(self, *args: Any, **kwargs: Any) -> None:
        # Only lifting it, or undoing that, changes how decisions count. The job's progress is not the form's to save.
        progress = Exclusion.objects.filter(pk=self.pk, lifted=self.lifted).values_list("marked_at", "applied_at")
        self.marked_at, self.applied_at = progress.first() or (None, None)
        super().save(*args, **kwargs)

    def decisions(self) -> models.QuerySet[Decision]:
        """Those that it matches, and with a key those that the key sent feedback on."""
        decisions = Decision.objects.all()
        if self.task_id:
            decisions = decisions.filter(task=self.task_id)
        if self.user:
            decisions = decisions.filter(user=self.user)
        if self.key_id:
            rated = Feedback.objects.filter(decision=models.OuterRef("pk"), key=self.key_id)
            decisions = decisions.filter(models.Q(key=self.key_id) | models.Exists(rated))
        # A range of ids is a range of time, to the millisecond, and has an index.
        if self.start:
            decisions = decisions.filter(pk__gte=first_id_at(self.start), created_at__gte=self.start)
        if self.end:
            decisions = decisions.filter(pk__lt=first_id_at(self.end + timedelta(seconds=1)), created_at__lt=self.end)
        return decisions
