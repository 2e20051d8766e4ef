"""The job that checks each task's conditions. A stall is the watchdog's business."""

import logging
from datetime import datetime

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
from feedback.models import Alert, AlertKind
from routing import clock

logger = logging.getLogger(__name__)

JOB = "watch"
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


def watch(*, now: datetime | None = None) -> None:
    """Open, update and resolve every task's alerts. `now` is the time up to which traffic has been settled."""
    now = now or clock.now()
    findings: list[Finding] = []
    unchecked = set()
    for context in alert_contexts(now):
        for condition in CONDITIONS:
            try:
                findings += condition(context)
            except DatabaseError:
                raise
            except Exception:  # One fault must neither hide other alerts nor resolve this task's.
                logger.exception("The check %s failed for task %s", condition.__name__, context.task)
                unchecked.add(context.task)
    reconcile(findings, Alert.objects.filter(task__isnull=False).exclude(task__in=unchecked), now)
    reconcile(set_aside(now), Alert.objects.filter(kind=AlertKind.SET_ASIDE), now)
    if unchecked:
        raise WatchingFailed(", ".join(sorted(map(str, unchecked))))
