"""The promise itself: it is broken, it is slipping, or the pool cannot keep it.

These are looked at every few seconds, and a router at its cheapest runs close to the target. So each asks for more
evidence than the task's status does before it opens.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain
from math import hypot, sqrt

from feedback.alerts.context import AlertContext
from feedback.alerts.finding import Finding, counted, moment
from feedback.models import AlertKind, Severity
from routing.config.percentages import format_drop, format_share
from routing.engine.assessment import Assessment, status_of

COLD_START_REQUESTS = 3000
COLD_START_DEBT = 100  # Satisfied answers that a new task may owe while it learns.
POOL_KNOWN_AFTER = 1000  # Requests. Before that the dearer models have hardly been tried.
IDLE_AFTER = timedelta(days=1)
STRETCHES = (1000, 4000, 16_000, 64_000)  # Requests: a steep slide shows in a short one, a slight one in a long one.

# How far under target, in standard errors.
FAILING_OUTRIGHT = 8.0
BEYOND_DOUBT = 4.0
CLEARLY_UNDER = 3.0
UNDER = 2.5
STILL_UNDER = 1.0

BASES = {
    "reviewers": "reviewers",
    "judge": "the judge alone",
    "corrected_judge": "the judge, corrected by reviewers",
    "declared_random": "users, whose ratings are declared random",
}


def sla(context: AlertContext) -> Iterator[Finding]:
    if context.task_status.assessment.estimate is None:
        return
    found = [finding for finding in (_breached(context), _unreachable(context)) if finding]
    # The early warning adds nothing once the bad news is out.
    if (not found or context.open_alert(AlertKind.BACKLOG_GROWING)) and (growing := _backlog_growing(context)):
        found.append(growing)
    # An idle task's figures still move as old decisions leave its window, but nothing has happened to it.
    yield from (finding for finding in found if context.open_alert(finding.kind) or _is_active(context))


def _is_active(context: AlertContext) -> bool:
    return context.between(context.now - IDLE_AFTER).sla.usage.sum("requests") > 0


def _errors_under(assessment: Assessment) -> float:
    if assessment.estimate is None or assessment.target is None:
        return 0.0
    # Even where every answer is audited, a few hundred of them can fall short by luck alone.
    luck = sqrt(assessment.target * (1 - assessment.target) / assessment.answers)
    error = hypot(max(assessment.standard_error, luck), assessment.target_error)
    return assessment.shortfall / assessment.answers / error


def _target(context: AlertContext, level: float) -> str:
    drop = context.task.max_drop
    return format_share(round(level, 3)) + ("" if drop is None else f" (the safe model's less {format_drop(drop)})")


def _measured(assessment: Assessment) -> str:
    return (
        f"{assessment.estimate:.1%} (95% interval {assessment.low:.1%} to {assessment.high:.1%}), from "
        f"{counted(assessment.audits, 'audit')} by {BASES[assessment.basis]} over "
        f"{counted(assessment.answers, 'answer')}"
    )


def _repaying(context: AlertContext) -> str:
    if context.task.pin_in_force:
        return "Nothing: the task is pinned to one model, so it cannot choose better ones."
    return "The backlog raises the price that it pays for satisfaction, so it buys better models where the pool allows."


def _breached(context: AlertContext) -> Finding | None:
    assessment, target = context.task_status.assessment, context.task_status.target_in_force
    wholly_under = status_of(assessment, target) == "breached"
    if context.open_alert(AlertKind.BREACHED):
        holds = _errors_under(assessment) > STILL_UNDER
    elif context.progress.routed < COLD_START_REQUESTS:
        needed = BEYOND_DOUBT if assessment.backlog > COLD_START_DEBT else FAILING_OUTRIGHT
        holds = wholly_under and _errors_under(assessment) > needed
    else:
        holds = wholly_under and _errors_under(assessment) > UNDER
    if not holds:
        return None
    return Finding(
        kind=AlertKind.BREACHED,
        severity=Severity.CRITICAL,
        task=context.task,
        title=f"{context.task}: the SLA is breached",
        change=f"Over the SLA window, since {moment(_window_began(context))}, satisfaction is "
        f"{_measured(assessment)}. That is {assessment.shortfall / assessment.answers * 100:.1f} points under the "
        f"target of {_target(context, target)}, or {counted(assessment.backlog, 'satisfied answer')} owed."
        + ("" if wholly_under else " It is recovering: the interval reaches the target again."),
        response=_repaying(context),
        advice="See on the task's page which model fell short. Pin the safe model to stop the loss, add a stronger "
        "model to the pool, or lower the target.",
    )


def _window_began(context: AlertContext) -> datetime:
    return max(context.window_start, context.time_of(0))


def _unreachable(context: AlertContext) -> Finding | None:
    task_status, target = context.task_status, context.task_status.target
    reachable = task_status.steering.reachable if task_status.steering else None
    if reachable is None or reachable >= target:
        return None
    if context.open_alert(AlertKind.UNREACHABLE):
        holds = (task_status.assessment.estimate or 0) < target
    else:
        holds = task_status.status == "unreachable" and context.progress.routed >= POOL_KNOWN_AFTER
        # The status is a forecast. Just after a target is raised, it rests on models that have hardly been tried.
        measured = (stretch for *_, stretch in _stretches(context))
        holds = holds and any(_errors_under(each) > UNDER for each in chain([task_status.assessment], measured))
    if not holds:
        return None
    return Finding(
        kind=AlertKind.UNREACHABLE,
        severity=Severity.WARNING,
        task=context.task,
        title=f"{context.task}: the target is out of reach",
        change=f"The best that this pool is estimated to allow is {reachable:.1%}, which is "
        f"{(target - reachable) * 100:.1f} points under the target of {_target(context, target)}. Since "
        f"{moment(_window_began(context))} satisfaction is {_measured(task_status.assessment)}.",
        response="It serves the best that it can, and does not pay for a gain that is only noise.",
        advice="Add a stronger model to the pool, switch one back on, or lower the target. The planner shows what "
        "each target costs.",
    )


def _stretches(context: AlertContext) -> Iterator[tuple[int, datetime, Assessment]]:
    """The task's latest requests: how many, since when, and how they fared."""
    total = context.progress.counted
    for requests in (requests for requests in STRETCHES if requests <= total):
        start = max(context.time_of(total - requests), context.window_start)
        yield requests, start, context.between(start).sla.assess()


def _backlog_growing(context: AlertContext) -> Finding | None:
    window, is_open = context.task_status.assessment, bool(context.open_alert(AlertKind.BACKLOG_GROWING))
    # Running under target to spend a banked surplus is what the router is for.
    if _errors_under(window) <= (0 if is_open else STILL_UNDER / 2):
        return None
    total = context.progress.counted
    needed = CLEARLY_UNDER if context.progress.routed >= COLD_START_REQUESTS else BEYOND_DOUBT
    for requests, start, stretch in _stretches(context):
        if _errors_under(stretch) <= (STILL_UNDER if is_open else needed):
            continue
        latter_half = max(context.time_of(total - requests // 2), start)
        if is_open or _errors_under(context.between(latter_half).sla.assess()) > STILL_UNDER:
            return _growth(context, start, stretch)
    return None


def _growth(context: AlertContext, start: datetime, stretch: Assessment) -> Finding:
    return Finding(
        kind=AlertKind.BACKLOG_GROWING,
        severity=Severity.WARNING,
        task=context.task,
        title=f"{context.task}: the backlog keeps growing",
        change=f"Since {moment(start)} the task has fallen {counted(stretch.shortfall, 'satisfied answer')} short "
        f"of its target, and the backlog stands at {context.task_status.assessment.backlog:,.0f}. Satisfaction in "
        f"that time is {_measured(stretch)}.",
        response=_repaying(context),
        advice="Look for a model that has diverged, is failing or was switched off, and for a change in the "
        "requests. If the backlog still grows at the higher price, add a stronger model.",
    )
