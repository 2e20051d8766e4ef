"""Every task at a glance, worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from feedback.models import Alert
from feedback.reporting.savings import saving_of
from feedback.reporting.task_status import task_statuses
from feedback.rollups.timeline import Axis, Timeline, timelines
from routing import clock
from routing.models import ApiKey, Decision, LanguageModel, Scope, Task
from slarconsole.console.access import viewer_required
from slarconsole.console.ranges import default_range
from slarconsole.console.summaries import Summary, summary_of

TASKS_PER_PAGE = 25
ALERTS_SHOWN = 4
SPARK_STEPS, SPARK_STEPS_WHEN_MANY, MANY_TASKS = 30, 8, 8
SPARK_WIDTH, SPARK_HEIGHT = 96, 28


@dataclass(frozen=True)
class Sparkline:
    """The signed queue, in SVG units. What lies above `zero` is backlog."""

    points: str
    first_x: float
    last_y: float
    zero: float


def sparkline(timeline: Timeline) -> Sparkline | None:
    steps = [(at, each.shortfall) for at, each in enumerate(timeline.assessments) if each.answers]
    if not steps:
        return None
    at, owed = np.array(steps).T
    top, bottom = max(owed.max(), 1), min(owed.min(), -1)
    x = (at + 1) / len(timeline.axis) * SPARK_WIDTH
    *y, zero = np.round((top - np.append(owed, 0)) / (top - bottom) * SPARK_HEIGHT, 1).tolist()
    return Sparkline(" ".join(map("{:.1f},{}".format, x, y, strict=True)), round(x[0], 1), y[-1], zero)


def _totals(everything: Sequence[Summary]) -> dict[str, Any]:
    """A retired task has no target to hold, but what it spent and saved in its window still counts."""
    summaries = [each for each in everything if not each.task.retired]
    counted = [each for each in everything if not each.task.retired or each.requests or each.window.usage.spend_usd]
    savings = [saving for each in counted if (saving := saving_of(each.window))]
    saved, baseline = sum(each.usd for each in savings), sum(each.baseline for each in savings)
    windows = {each.task.window_days for each in counted}
    return {
        "tasks": len(summaries),
        "holding": sum(each.status == "holding" for each in summaries),
        "proven": sum(each.status == "holding" and each.assessment.proven for each in summaries),
        "unverified": sum(each.status == "unverified" for each in summaries),
        "requests": sum(each.requests for each in counted),
        "spend": sum(each.window.usage.spend_usd for each in counted),
        "retired_spend": sum(each.window.usage.spend_usd for each in counted if each.task.retired),
        "saved": saved if savings else None,
        "saved_share": saved / baseline if baseline else None,
        "measured": all(each.measured for each in savings),
        "period": f"last {windows.pop()} days" if len(windows) == 1 else "SLA windows",
    }


def _routes(tasks: Sequence[Task]) -> Iterator[tuple[ApiKey, Task]]:
    """Each key with each task that it may route for. The newest key comes first, as the one that is at hand."""
    for key in ApiKey.objects.filter(revoked_at=None).order_by("-pk").prefetch_related("tasks"):
        if Scope.ROUTE in key.scopes:
            yield from ((key, task) for task in tasks if task in (key.tasks.all() or tasks))


def _first_steps(tasks: Sequence[Task]) -> dict[str, Any] | None:
    """None once a request has been routed."""
    if Decision.objects.exists():
        return None
    key, task = next(_routes(tasks), (None, tasks[0] if tasks else None))
    return {"models": LanguageModel.objects.filter(retired=False).count(), "task": task, "key": key}


@viewer_required
def page(request: HttpRequest) -> HttpResponse:
    everything = list(Task.objects.all())
    tasks = [task for task in everything if not task.retired]
    statuses = list(map(summary_of, task_statuses(everything)))
    summaries = sorted((each for each in statuses if not each.task.retired), key=lambda summary: summary.rank)
    shown = Paginator(summaries, TASKS_PER_PAGE).get_page(request.GET.get("page"))
    recent, now = default_range(tasks), clock.now()
    axis = Axis.over(
        recent.start, now, now=now, steps=SPARK_STEPS_WHEN_MANY if len(shown) > MANY_TASKS else SPARK_STEPS
    )
    lines = timelines([summary.task for summary in shown], axis)
    alerts = Alert.objects.open().select_related("task").order_by("severity", "-opened_at")  # Critical sorts first.
    context = {
        "alerts": alerts[:ALERTS_SHOWN],
        "shown": shown,
        "rows": [(summary, sparkline(lines[summary.task.pk])) for summary in shown],
        "recent": recent,
        "totals": _totals(statuses),
        "retired": [task for task in everything if task.retired],
        "first_steps": _first_steps(tasks),
    }
    return render(request, "console/overview.html", context)
