"""Notes what keeps a judge from giving verdicts, for the console and the alerts to read."""

from django.db.models import F, QuerySet

from feedback.models import JudgeTrouble
from routing import clock
from routing.models import Task


def trouble_of(task: Task) -> QuerySet[JudgeTrouble]:
    """Of its present judge: one row, or none."""
    return JudgeTrouble.objects.filter(task=task, judge_revision=task.judge_revision)


def _made(task: Task) -> QuerySet[JudgeTrouble]:
    JudgeTrouble.objects.get_or_create(task=task, judge_revision=task.judge_revision)
    return trouble_of(task)


def note_failure(task: Task, error: str) -> None:
    _made(task).update(error=error, error_at=clock.now(), failures_in_a_row=F("failures_in_a_row") + 1)


def note_verdict(task: Task) -> None:
    trouble_of(task).exclude(failures_in_a_row=0).update(failures_in_a_row=0)


def note_no_room(task: Task, needed_usd: float) -> None:
    _made(task).exclude(needed_usd=needed_usd).update(needed_usd=needed_usd)
