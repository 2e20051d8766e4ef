from uuid import UUID

from django.conf import settings
from django.db import models

from routing.models import ApiKey, Decision, LanguageModel, Task
from routing.models.links import LOOSE, caller_id
from routing.models.record import Record


class Source(models.TextChoices):
    USER = "user"
    REVIEWER = "reviewer"
    JUDGE = "judge"


class Signal(models.TextChoices):
    THUMBS_UP = "thumbs_up"
    THUMBS_DOWN = "thumbs_down"
    REGENERATE = "regenerate"
    TICKET = "ticket"
    WITHDRAWN = "withdrawn"
    AUDIT = "audit"


class Feedback(Record):
    """One rating or verdict on one decision. Later feedback from the same source outranks it, and both are kept."""

    id = models.UUIDField(primary_key=True)
    received_at = models.DateTimeField()
    decision = models.ForeignKey(Decision, null=True, related_name="feedback", **LOOSE)  # Null until joined.
    reference = caller_id()
    task = models.ForeignKey(Task, null=True, related_name="+", **LOOSE)  # Narrows a reference.
    source = models.CharField(max_length=10, choices=Source)
    signal = models.CharField(max_length=12, choices=Signal)
    satisfied = models.BooleanField(null=True)  # Null: withdrawn, or a judge's answer that could not be read.
    key = models.ForeignKey(ApiKey, null=True, related_name="+", **LOOSE)
    reviewer = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, related_name="+", **LOOSE)
    cost_usd = models.FloatField(default=0)  # What a judge charged for it.
    judge_revision = models.IntegerField(default=0)  # Of the task's judge that gave it.
    judge_model = models.ForeignKey(LanguageModel, null=True, related_name="+", **LOOSE)  # If this service called it.
    judge_tokens = models.JSONField(null=True)  # The four counts of `Tokens`.
    score_id = caller_id()  # A Langfuse score's own id, by which it is withdrawn.

    class Meta:
        indexes = [
            models.Index(fields=["decision"], name="feedback_decision"),
            models.Index(fields=["reference"], condition=models.Q(reference__isnull=False), name="feedback_reference"),
            models.Index(fields=["score_id"], condition=models.Q(score_id__isnull=False), name="feedback_score"),
        ]

    def __str__(self) -> str:
        return f"{self.signal} from {self.source}"

    @property
    def to_settle(self) -> UUID | str | None:
        return self.decision_id or self.reference
