from collections.abc import Collection
from datetime import datetime

from django.db import models
from django.db.models.functions import Coalesce

from routing import clock
from routing.models import LanguageModel, Task


class AlertKind(models.TextChoices):
    DIVERGENCE = "divergence", "Divergence"
    BREACHED = "breached", "SLA breached"
    BACKLOG_GROWING = "backlog_growing", "Backlog growing"
    UNREACHABLE = "unreachable", "Target unreachable"
    FEEDBACK_DRIED_UP = "feedback_dried_up", "Feedback dried up"
    AUDITS_DRIED_UP = "audits_dried_up", "Audits dried up"
    JUDGE_FAILING = "judge_failing", "Judge failing"
    JUDGE_CAPPED = "judge_capped", "Judge capped"
    CALLS_FAILING = "calls_failing", "Calls failing"
    OVER_BUDGET = "over_budget", "Heading past the budget"
    LEARNING_STALLED = "learning_stalled", "Learning stalled"
    LEARNER_FAULT = "learner_fault", "Learner fault"
    UNLOGGED = "unlogged", "Requests unlogged"
    SET_ASIDE = "set_aside", "Records set aside"


class Severity(models.TextChoices):
    WARNING = "warning"
    CRITICAL = "critical"


CHARTS: dict[str, str] = {  # The part of its task's page that shows each kind.
    AlertKind.DIVERGENCE: "divergence",
    AlertKind.BREACHED: "satisfaction",
    AlertKind.BACKLOG_GROWING: "backlog",
    AlertKind.UNREACHABLE: "satisfaction",
    AlertKind.FEEDBACK_DRIED_UP: "rates",
    AlertKind.AUDITS_DRIED_UP: "rates",
    AlertKind.JUDGE_FAILING: "judge",
    AlertKind.JUDGE_CAPPED: "judge",
    AlertKind.CALLS_FAILING: "models",
    AlertKind.OVER_BUDGET: "spend",
    AlertKind.LEARNER_FAULT: "models",
    AlertKind.UNLOGGED: "models",
}
RESPONSE, ADVICE = "What the router is doing", "What you can do"  # Each leads a paragraph of an alert's text.


class AlertQuerySet(models.QuerySet["Alert"]):
    def open(self) -> AlertQuerySet:
        return self.filter(resolved_at=None)

    def concerning(self, task_ids: Collection[int]) -> AlertQuerySet:
        """Those of these tasks and of the whole installation. No ids: all of them, as on an API key."""
        return self.filter(models.Q(task__in=task_ids) | models.Q(task=None)) if task_ids else self.all()


class Alert(models.Model):
    """One spell of one condition. Its title and text follow the evidence for as long as the condition holds."""

    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="alerts")  # Null: the whole installation.
    model = models.ForeignKey(LanguageModel, models.PROTECT, null=True, related_name="+")
    kind = models.CharField(max_length=20, choices=AlertKind)
    severity = models.CharField(max_length=10, choices=Severity)
    title = models.TextField()
    text = models.TextField()  # Plain paragraphs, with an empty line between them.
    opened_at = models.DateTimeField(db_index=True)
    clear_since = models.DateTimeField(null=True)  # The condition has ended, and must stay away for a while.
    resolved_at = models.DateTimeField(null=True)
    resolution = models.TextField(default="")  # Why it ended.
    announced_at = models.DateTimeField(null=True)  # When the channels were last told that it is open.
    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.CharField(max_length=150, blank=True)
    silenced_until = models.DateTimeField(null=True)
    silenced_by = models.CharField(max_length=150, blank=True)

    objects = AlertQuerySet.as_manager()

    class Meta:
        ordering = ["-opened_at", "-pk"]
        constraints = [
            # Nulls differ from each other in a unique index, so they are indexed as 0.
            models.UniqueConstraint(
                Coalesce("task", 0, output_field=models.BigIntegerField()),
                Coalesce("model", 0, output_field=models.BigIntegerField()),
                "kind",
                condition=models.Q(resolved_at=None),
                name="one_open_alert_per_kind",
            )
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/alerts/{self.pk}/"

    @property
    def chart_path(self) -> str:
        return f"/tasks/{self.task.slug}/#{CHARTS[self.kind]}" if self.task else ""

    @property
    def paragraphs(self) -> list[tuple[str, str]]:
        """Each with its lead, if it has one."""
        split = ((paragraph, *paragraph.partition(": ")) for paragraph in self.text.split("\n\n"))
        return [(lead, rest) if lead in (RESPONSE, ADVICE) else ("", whole) for whole, lead, _, rest in split]

    @property
    def lasted_s(self) -> float:
        return ((self.resolved_at or clock.now()) - self.opened_at).total_seconds()

    @property
    def subject(self) -> tuple[int | None, int | None, str]:
        return (self.task_id, self.model_id, self.kind)

    @property
    def silenced(self) -> bool:
        return self.silenced_at(clock.now())

    def silenced_at(self, moment: datetime) -> bool:
        return self.silenced_until is not None and moment < self.silenced_until
