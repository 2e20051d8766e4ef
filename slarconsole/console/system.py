"""Whether the background work keeps up, and how good the predictors are."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from feedback.judge import job as judging
from feedback.judge.status import JudgeStatus
from feedback.leases import oldest_due
from feedback.models import Alert, AlertKind, Job
from routing import clock
from routing.models import Predictor, Task, Unsettled
from slarconsole.celery import EVERY_S
from slarconsole.console.access import viewer_required
from slarconsole.console.frame import STALE_AFTER

MAX_COUNTED = 10_000
VERSIONS_SHOWN = 12
JUDGES_SHOWN = 25


@dataclass(frozen=True)
class JobRow:
    job: Job
    every_s: float | None
    fruitless_for: list[str]  # The tasks for which it runs, and gets nothing done.

    @property
    def state(self) -> str:
        if self.job.error or self.fruitless_for:
            return "failing"
        if not self.job.succeeded_at:
            return "waiting"
        late = self.every_s and clock.now() - self.job.succeeded_at > STALE_AFTER + timedelta(seconds=2 * self.every_s)
        return "late" if late else "fine"


def _judges(tasks: list[Task], now: datetime) -> list[JudgeStatus]:
    """Those with an open alert first."""
    alerts = Alert.objects.open().filter(kind__in=[AlertKind.JUDGE_FAILING, AlertKind.JUDGE_CAPPED])
    troubled = set(alerts.values_list("task", flat=True))
    judged = sorted((task for task in tasks if task.judge_model_id), key=lambda task: task.pk not in troubled)
    return [JudgeStatus(task, now) for task in judged]


@viewer_required
def page(request: HttpRequest) -> HttpResponse:
    now = clock.now()
    jobs = {name: Job(name=name) for name in EVERY_S} | Job.objects.in_bulk()
    tasks = Task.objects.filter(retired=False).select_related("snapshot__predictor", "judge_model")
    listed = list(tasks.defer("snapshot__predictor__arrays"))
    chosen = next((task for task in listed if task.slug == request.GET.get("task")), listed[0] if listed else None)
    judges = _judges(listed, now)
    fruitless = {judging.JOB: [judge.task.slug for judge in judges[:JUDGES_SHOWN] if judge.state == "failing"]}
    rows = [JobRow(job, EVERY_S.get(name), fruitless.get(name, [])) for name, job in jobs.items()]
    waiting_since = oldest_due(now)
    context = {
        "due": Unsettled.objects.filter(due_at__lte=now)[:MAX_COUNTED].count(),
        "max_counted": MAX_COUNTED,
        "delay_s": (now - waiting_since).total_seconds() if waiting_since else None,
        "jobs": rows,
        "jobs_fine": sum(row.state == "fine" for row in rows),
        "judges": judges[:JUDGES_SHOWN],
        "more_judges": len(judges[JUDGES_SHOWN:]),
        "tasks": listed,
        "chosen": chosen,
        "versions": Predictor.objects.filter(task=chosen).defer("arrays").order_by("-version")[:VERSIONS_SHOWN],
    }
    return render(request, "console/system.html", context)
