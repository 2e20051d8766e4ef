"""Ratings or audits have stopped while requests go on. Both count requests, so a lull or an idle task is no drought."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np

from feedback.alerts.context import AlertContext
from feedback.alerts.finding import Finding, counted, moment
from feedback.models import AlertKind, Feedback, Severity, Signal
from feedback.rollups.buckets import HOUR, floor_to
from feedback.rollups.read import read_runs, sum_by
from feedback.rollups.usage import Usage
from routing.engine.assessment import MIN_AUDITS
from routing.engine.policy import UNVERIFIED_FOR
from routing.ids import first_id_at

MISSING_RATINGS = 25  # Chance alone leaves this many out about once in a hundred billion times.
RATINGS_ARE_BACK = 5
SHORTEST_DROUGHT = timedelta(minutes=1)
HABITS_LEARNED_OVER = timedelta(days=8)

MISSING_AUDITS = 10
PATIENCE = timedelta(hours=26)  # A judge may rest at its daily cap until midnight.
PATIENCE_WITH_REVIEWERS = timedelta(days=4)  # People take long weekends.
QUIET_AFTER = timedelta(days=7)
RECENT_VERDICTS = timedelta(minutes=10)


def feedback_dried_up(context: AlertContext) -> Iterator[Finding]:
    window, alert = context.task_status.window.usage, context.open_alert(AlertKind.FEEDBACK_DRIED_UP)
    if alert and context.between(alert.opened_at).usage.ratings >= RATINGS_ARE_BACK:
        return
    if window.ratings < MISSING_RATINGS:  # Too few to be missed. An application may rely on audits alone.
        return
    since = _last_rated(context, before=alert.opened_at if alert else context.now)
    if since is None or context.now - since < SHORTEST_DROUGHT:
        return
    dry = context.after(since).usage
    missing = float(_expected_ratings(dry, window, dry).sum())
    if not alert and (missing < MISSING_RATINGS or missing < 2 * _worst_earlier_drought(context, since, dry)):
        return
    yield Finding(
        kind=AlertKind.FEEDBACK_DRIED_UP,
        severity=Severity.WARNING,
        task=context.task,
        title=f"{context.task}: feedback has dried up",
        change=f"Users' ratings stopped at {moment(since)}. Since then {counted(dry.sum('waited'), 'answer')} have "
        f"passed the feedback wait, which at the earlier rates would have brought about {counted(missing, 'rating')}.",
        response="It still learns from audits, and holds the estimate to them. Until it has learned the new "
        "reporting rates, it may take the silence for contentment.",
        advice="Check that your application still sends feedback, and that its key is valid and has the feedback "
        "scope. If it sends feedback in batches, raise the task's feedback wait to cover the gap between them.",
    )


def _last_rated(context: AlertContext, *, before: datetime) -> datetime | None:
    rated = context.settlements.filter(rating__isnull=False, created_at__range=(context.window_start, before))
    return rated.order_by("-created_at").values_list("created_at", flat=True).first()


def _past_their_wait(usage: Usage) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the answers past their wait that were predicted to satisfy, and to fail."""
    satisfying = usage["waited"] * usage["predicted"] / np.maximum(usage["answered"], 1)
    return satisfying, usage["waited"] - satisfying


def _expected_ratings(usage: Usage, window: Usage, dry: Usage) -> np.ndarray:
    """For each row, at the rates before the drought. Better answers bring fewer complaints, and that is no fault."""
    expected = np.zeros(len(usage.values))
    for column, own, in_window, in_drought in zip(
        ("praise", "complaints"), _past_their_wait(usage), _past_their_wait(window), _past_their_wait(dry), strict=True
    ):
        ratings = window.sum(column)
        expected += own * ratings / max(in_window.sum() - in_drought.sum(), ratings, 1)
    return expected


def _worst_earlier_drought(context: AlertContext, since: datetime, dry: Usage) -> float:
    """The most ratings that a run of silent hours has lacked lately: a nightly batch that nobody rates is a habit."""
    end = floor_to(since.timestamp(), HOUR)
    runs = [(HOUR, end - int(HABITS_LEARNED_OVER.total_seconds()), end)]
    earlier = read_runs([context.task], runs, to_date=False)[context.task.pk]
    hours = Usage(sum_by(earlier.start[:, None], earlier.usage.values)[1])
    silent = hours["praise"] + hours["complaints"] < 0.5
    lacking = silent * _expected_ratings(hours, context.task_status.window.usage, dry)
    return float(np.bincount(np.cumsum(~silent), lacking).max(initial=0))


def audits_dried_up(context: AlertContext) -> Iterator[Finding]:
    task_status, task = context.task_status, context.task
    is_open = bool(context.open_alert(AlertKind.AUDITS_DRIED_UP))
    patience = PATIENCE_WITH_REVIEWERS if task_status.assessment.basis == "reviewers" else PATIENCE
    since = context.now - min(patience, timedelta(days=task.window_days) * 0.9)
    lately = context.between(since).sla
    drawn = lately.usage.sum("audits_drawn")
    if lately.assess().audits or drawn < (1 if is_open else MISSING_AUDITS):
        yield from _too_few_audits(context)
        return
    if not is_open and not context.between(context.window_start, since).sla.usage.sum("audits_drawn"):
        return  # Nobody has been kept waiting that long yet.
    if _verdict_arrived(context, context.now - RECENT_VERDICTS if is_open else since):
        return  # Someone is working through older audits.
    unverified = task_status.status == "unverified"
    yield Finding(
        kind=AlertKind.AUDITS_DRIED_UP,
        severity=Severity.WARNING,
        task=task,
        title=f"{task}: audits have dried up",
        change=f"None of the {counted(drawn, 'audit')} drawn since {moment(since)} has a verdict. The SLA window "
        f"holds {counted(task_status.assessment.audits, 'answered audit')}.",
        response="It can claim nothing without audits, so after its first requests it serves the safe model."
        if unverified
        else "It routes on the audits that it has. As they leave the window, the task becomes unverified and goes "
        "back to the safe model.",
        advice="Answer audits in the review queue, set up a judge or check why it has stopped, or check the job that "
        "sends verdicts and its key.",
    )


def _too_few_audits(context: AlertContext) -> Iterator[Finding]:
    """Verdicts come, or few are asked for, and still a whole window has too few to verify the task."""
    task, assessment = context.task, context.task_status.assessment
    too_few = (
        context.task_status.status == "unverified" and assessment.answers and context.progress.routed >= UNVERIFIED_FOR
    )
    routes = task.rollout and not task.pin_in_force
    if not too_few or not routes or not task.audit_rate or context.time_of(0) > context.window_start:
        return
    if not context.between(context.now - QUIET_AFTER).sla.usage.sum("requests"):
        return
    yield Finding(
        kind=AlertKind.AUDITS_DRIED_UP,
        severity=Severity.WARNING,
        task=task,
        title=f"{task}: too few audits to stay verified",
        change=f"Since {moment(context.window_start)} the task has had {counted(assessment.answers, 'answer')} and "
        f"{counted(assessment.audits, 'answered audit')}. An estimate needs {MIN_AUDITS}.",
        response="It serves the safe model, so nothing is saved, and it draws a larger share of answers for audit.",
        advice="Answer more of the audits, set up a judge, or lengthen the task's SLA window.",
    )


def _verdict_arrived(context: AlertContext, since: datetime) -> bool:
    verdicts = Feedback.objects.filter(id__gte=first_id_at(since), signal=Signal.AUDIT, satisfied__isnull=False)
    return verdicts.filter(decision__task=context.task, decision__audit=True).exists()
