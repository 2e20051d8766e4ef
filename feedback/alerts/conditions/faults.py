"""Things that break: a model's calls, a task's learner, and the log."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
from django.db.models import Max, Min, Sum
lazy from scipy.special import bdtrc

from feedback.alerts.context import AlertContext, first_start
from feedback.alerts.finding import Finding, counted, moment
from feedback.models import Alert, AlertKind, Severity
from feedback.rollups.read import Totals
from routing.models import LanguageModel, SetAside, Task, Unlogged

ORDINARY_FAILURE_RATE = 0.05
BY_CHANCE = 1e-6  # Five failures in a row are less likely than this at the ordinary rate, and so are 13 in 50.
CALLS_JUDGED = 50
CALLS_JUDGED_WHILE_OPEN = 200
SHORTEST_STRETCH_S = 60

FAULTS_ARE_OVER = timedelta(minutes=5)
SET_ASIDE_SHOWN_FOR = timedelta(days=1)
UNLOGGED_KEPT_IN_MIND = timedelta(days=7)


def calls_failing(context: AlertContext) -> Iterator[Finding]:
    for model in context.pool:
        own = context.last_hour.where(context.last_hour.slice == model.pk)
        if not own.usage.sum("errors"):
            continue
        latest = _latest_calls(own, CALLS_JUDGED)
        errors, calls = _errors_and_calls(latest)
        if not errors:
            continue
        if context.open_alert(AlertKind.CALLS_FAILING, model):
            longer_errors, longer_calls = _errors_and_calls(_latest_calls(own, CALLS_JUDGED_WHILE_OPEN))
            holds = longer_errors > ORDINARY_FAILURE_RATE * longer_calls
        else:
            holds = _beyond_ordinary(errors, calls)
        # An endpoint that rests gets too few calls for their count to show anything.
        if holds or model.errors.filter(lasting=True, at__gt=context.now - FAULTS_ARE_OVER).exists():
            yield _failing(context, model, latest)


def _beyond_ordinary(errors: int, calls: int) -> bool:
    return bool(errors and bdtrc(errors - 1, calls, ORDINARY_FAILURE_RATE) < BY_CHANCE)


def _errors_and_calls(totals: Totals) -> tuple[int, int]:
    errors = round(totals.usage.sum("errors"))
    return errors, errors + round(totals.usage.replies.sum())


def _latest_calls(own: Totals, calls: int) -> Totals:
    """The newest buckets that hold this many calls and span a minute, or all that there are."""
    newest_first = np.argsort(-own.start)
    starts, so_far = own.start[newest_first], (own.usage["errors"] + own.usage.replies)[newest_first].cumsum()
    enough = starts[min(int(so_far.searchsorted(calls)), len(starts) - 1)]
    return own.where(own.start >= min(enough, starts[0] - SHORTEST_STRETCH_S))


def _failing(context: AlertContext, model: LanguageModel, latest: Totals) -> Finding:
    errors, calls = _errors_and_calls(latest)
    unanswered = round(latest.usage.sum("failed"))
    last = model.errors.filter(counted=True, at__gte=first_start(latest)).order_by("at").last()
    cause = f" The latest error, at {last.endpoint}: {last.message}" if last else ""
    return Finding(
        kind=AlertKind.CALLS_FAILING,
        severity=Severity.CRITICAL if _beyond_ordinary(unanswered, calls) else Severity.WARNING,
        task=context.task,
        model=model,
        title=f"{context.task}: calls to {model} are failing",
        change=f"Since {moment(first_start(latest))}, {errors:,} of {counted(calls, 'call')} to {model} failed "
        f"({errors / calls:.0%}). {counted(unanswered, 'request')} ended there without an answer.{cause}",
        response="Each decision ranks fallbacks, which the gateway tries by itself and other callers can try in "
        "order. A failed call counts against availability, and never against the model's quality.",
        advice="Check the provider's status, the model's key and its rate limits. Switch the model off to stop all "
        "traffic to it at once.",
    )


def learner_fault(context: AlertContext) -> Iterator[Finding]:
    hour = context.last_hour
    faulty = hour.where(hour.usage["faults"] > 0.5)
    if not len(faulty.start):
        return
    last = int(faulty.start.max())
    served_since = hour.where(hour.start > last).usage.sum("requests")
    if served_since and context.now.timestamp() - last > FAULTS_ARE_OVER.total_seconds():
        return
    yield Finding(
        kind=AlertKind.LEARNER_FAULT,
        severity=Severity.WARNING,
        task=context.task,
        title=f"{context.task}: a fault in the learner sent requests to the safe model",
        change=f"Since {moment(first_start(faulty))}, {counted(faulty.usage.sum('faults'), 'request')} could not be "
        "routed by the task's snapshot, which was corrupt or failed when it was used.",
        response="It serves the safe model, so users get answers at a higher cost, and it rebuilds a corrupt "
        "snapshot from the log.",
        advice="Nothing, if this resolves by itself. If it stays, the web processes' log has the cause: check that "
        "they run the same version as the workers.",
    )


def unlogged(context: AlertContext) -> Iterator[Finding]:
    # A count reaches the database only after the outage, so it is news however long ago its requests were.
    since = context.now - UNLOGGED_KEPT_IN_MIND
    counts = Unlogged.objects.filter(task=context.task, last_at__gt=since)
    if not counts.exists():
        return
    earlier = Alert.objects.filter(task=context.task, kind=AlertKind.UNLOGGED)
    if told_until := earlier.aggregate(at=Max("resolved_at"))["at"]:
        counts = counts.filter(last_at__gt=told_until - FAULTS_ARE_OVER)
    found = counts.aggregate(requests=Sum("requests"), first=Min("first_at"), last=Max("last_at"))
    if not found["requests"]:
        return
    alert = context.open_alert(AlertKind.UNLOGGED)
    if not alert or context.now - max(found["last"], alert.opened_at) < FAULTS_ARE_OVER:
        yield unlogged_requests(context.task, **found)


def unlogged_requests(task: Task, requests: int, first: datetime, last: datetime, *, ongoing: bool = False) -> Finding:
    return Finding(
        kind=AlertKind.UNLOGGED,
        severity=Severity.CRITICAL,
        task=task,
        title=f"{task}: requests {'are going' if ongoing else 'went'} unlogged",
        change=f"From {moment(first)} to {moment(last)}, {counted(requests, 'request')} could be recorded neither in "
        "the database nor on the web server's disk. They are missing from the SLA and from spend.",
        response="It serves the safe model and counts the requests for as long as it cannot record them.",
        advice="Bring the database back, and free space in the data folder or raise SLAR_SPOOL_MB.",
    )


def set_aside(now: datetime) -> Iterator[Finding]:
    recent = SetAside.objects.filter(at__gt=now - SET_ASIDE_SHOWN_FOR)
    if not (first := recent.order_by("at").first()):
        return
    places = ", ".join(f"{folder} on {name}" for name, folder in sorted({*recent.values_list("machine", "folder")}))
    yield Finding(
        kind=AlertKind.SET_ASIDE,
        severity=Severity.WARNING,
        title="Records that waited on disk could not be stored",
        change=f"Since {moment(first.at)}, {counted(recent.count(), 'item')} in a web server's spool could not be "
        "read, or the database refused them. What they recorded is missing from the SLA and from spend.",
        response=f"It has stored the rest of the spool, and keeps each of these as a file in {places}.",
        advice="Check that machine's disk, and that it runs the same version as the others. The files may hold "
        "users' text, and an erasure may delete some: look at them soon, then delete them.",
    )
