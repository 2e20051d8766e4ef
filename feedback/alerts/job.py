"""The job that checks each task's conditions. A stall is the watchdog's business."""

import logging
from collections.abc import Collection
from datetime import datetime
from math import ceil

from django.db import DatabaseError

from feedback.alerts.conditions.budget import over_budget
from feedback.alerts.conditions.divergence import divergence
from feedback.alerts.conditions.droughts import audits_dried_up, feedback_dried_up
from feedback.alerts.conditions.faults import calls_failing, learner_fault, set_aside, unlogged
from feedback.alerts.conditions.judge import judge
from feedback.alerts.conditions.sla import sla
from feedback.alerts.context import alert_contexts
from feedback.alerts.finding import Finding
from feedback.alerts.life_cycle import reconcile
from feedback.leases import WATCH, take_all_due, wake
from feedback.models import Alert, AlertKind
from routing import clock
from routing.models import Task

logger = logging.getLogger(__name__)

JOB = WATCH
TASKS_PER_PATROL = 10
CONDITIONS = (
    divergence,
    sla,
    feedback_dried_up,
    audits_dried_up,
    judge,
    calls_failing,
    over_budget,
    learner_fault,
    unlogged,
)


class WatchingFailed(Exception):
    pass


def watch_due() -> None:
    task_ids = take_all_due(WATCH)
    try:
        watch(task_ids)
    except Exception:
        wake([WATCH], task_ids)
        raise


def patrol(turn: int) -> None:
    """A few tasks each turn, for conditions that time alone changes. More tasks make the round longer, not dearer."""
    task_ids = Task.objects.order_by("pk").values_list("pk", flat=True)
    first = turn % max(ceil(task_ids.count() / TASKS_PER_PATROL), 1) * TASKS_PER_PATROL
    watch(list(task_ids[first : first + TASKS_PER_PATROL]))


def watch(task_ids: Collection[int] | None = None, *, now: datetime | None = None) -> None:
    """Open, update and resolve these tasks' alerts, or all. `now` is the time up to which traffic has been settled."""
    now, tasks = now or clock.now(), Task.objects.all() if task_ids is None else Task.objects.filter(pk__in=task_ids)
    findings: list[Finding] = []
    unchecked = set()
    for context in alert_contexts(tasks, now):
        for condition in CONDITIONS:
            try:
                findings += condition(context)
            except DatabaseError:
                raise
            except Exception:  # One fault must neither hide other alerts nor resolve this task's.
                logger.exception("The check %s failed for task %s", condition.__name__, context.task)
                unchecked.add(context.task)
    reconcile(findings, Alert.objects.filter(task__in=tasks).exclude(task__in=unchecked), now)
    reconcile(set_aside(now), Alert.objects.filter(kind=AlertKind.SET_ASIDE), now)
    on_their_way_out = Alert.objects.open().filter(task__in=tasks, clear_since__isnull=False)
    wake([WATCH], set(on_their_way_out.values_list("task", flat=True)))
    if unchecked:
        raise WatchingFailed(", ".join(sorted(map(str, unchecked))))
