from datetime import timedelta

from django.db import models

from routing.models import Task
from routing.models.links import LOOSE, decision_key

NO_JUDGE = -1


class Result(models.TextChoices):
    WAITING = "waiting"
    CALLED = "called"  # Under way, or its worker was killed.
    ANSWERED = "answered"
    UNREADABLE = "unreadable"
    REFUSED = "refused"
    BROKEN = "broken"  # The call timed out or broke.
    UNFIT = "unfit"  # Never sent: too long for this judge, or its request did not allow this judge.


UNANSWERED = ~models.Q(result__in=[Result.CALLED, Result.ANSWERED])


class JudgeCall(models.Model):
    """An audit's place in the judge's queue. Once made, it is also the record of what the day's cap has paid for."""

    WAITS_FOR = timedelta(days=3)  # After this an audit is left to reviewers.

    decision = decision_key("judge_call")
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    created_at = models.DateTimeField()  # The decision's.
    lot = models.FloatField()  # Random. The lowest goes first, so what a cap lets through is a random sample.
    judge_revision = models.IntegerField(default=NO_JUDGE)  # Of the last judge that had its turn. Each gets one.
    result = models.CharField(max_length=10, choices=Result, default=Result.WAITING.value)
    called_at = models.DateTimeField(null=True)
    cost_usd = models.FloatField(default=0)  # On that day. The most that it can cost, until the judge has answered.

    class Meta:
        indexes = [
            models.Index(fields=["task", "lot"], condition=UNANSWERED, name="judge_queue"),
            models.Index(fields=["task", "called_at"], name="judge_spend"),
        ]

    def __str__(self) -> str:
        return str(self.pk)


class JudgeTrouble(models.Model):
    """What last kept a task's judge from giving a verdict."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="+")
    judge_revision = models.IntegerField()
    error = models.TextField(blank=True)  # Viewers and channels read it, so it never quotes the text under review.
    error_at = models.DateTimeField(null=True)
    failures_in_a_row = models.IntegerField(default=0)
    needed_usd = models.FloatField(default=0)  # The most that the call may cost for which the cap last had no room.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "judge_revision"], name="one_trouble_of_a_judge")]

    def __str__(self) -> str:
        return self.error
