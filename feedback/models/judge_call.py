from datetime import timedelta

from django.db import models

from routing.models import Task
from routing.models.links import LOOSE, decision_key


class JudgeCall(models.Model):
    """An audit's place in the judge's queue. Once made, it is also the record of what the day's cap has paid for."""

    WAITS_FOR = timedelta(days=3)  # After this an audit is left to reviewers.

    decision = decision_key("judge_call")
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    created_at = models.DateTimeField()  # The decision's.
    lot = models.FloatField()  # Random. The lowest goes first, so what a cap lets through is a random sample.
    called_at = models.DateTimeField(null=True)
    cost_usd = models.FloatField(default=0)  # The most that it can cost, until the judge has answered.

    class Meta:
        indexes = [
            models.Index(fields=["task", "lot"], condition=models.Q(called_at=None), name="judge_queue"),
            models.Index(fields=["task", "called_at"], name="judge_spend"),
        ]

    def __str__(self) -> str:
        return str(self.pk)
