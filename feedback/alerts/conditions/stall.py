"""Learning has stalled. The web processes look for this, since the workers may be what has stopped."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from feedback.alerts.finding import Finding, counted, moment
from feedback.leases import oldest_due
from feedback.models import AlertKind, Job, Severity

STALLED_AFTER = timedelta(seconds=60)
TOO_FAR_BEHIND = timedelta(minutes=5)
WORK = {"settle": "counting feedback", "learn": "learning", "watch": "checking alerts"}  # By job.

RESPONSE = (
    "It goes on routing by its last snapshot, and keeps requests and feedback to count later. Until then it cannot "
    "react to a change, the console's figures stand still, and other alerts may not open."
)


def stall(now: datetime, *, is_open: bool) -> Iterator[Finding]:
    if trouble := _stopped(now) or _behind(now, STALLED_AFTER if is_open else TOO_FAR_BEHIND):
        yield stalled(*trouble)


def stalled(change: str, advice: str) -> Finding:
    return Finding(
        kind=AlertKind.LEARNING_STALLED,
        severity=Severity.CRITICAL,
        title="Learning has stalled",
        change=change,
        response=RESPONSE,
        advice=advice,
    )


def _stopped(now: datetime) -> tuple[str, str] | None:
    jobs = Job.objects.in_bulk(WORK)
    last = {name: jobs[name].succeeded_at if name in jobs else None for name in WORK}
    late = {name: at for name, at in last.items() if at is None or now - at > STALLED_AFTER}
    if not late:
        return None
    listed = "; ".join(
        f"{WORK[name]} {f'last succeeded at {moment(at)}' if at else 'has never succeeded'}"
        for name, at in late.items()
    )
    # A job's error may name a task, and every key reads this alert, so the error itself stays out of it.
    failing = any(name in jobs and jobs[name].error for name in late)
    return (
        f"{counted(len(late), 'job')} that should succeed every few seconds did not for over a minute: {listed}.",
        "The last run failed: the worker's log has the cause."
        if failing
        else "Check that a Celery worker and beat are running, and that they reach the broker and the database.",
    )


def _behind(now: datetime, allowed: timedelta) -> tuple[str, str] | None:
    oldest = oldest_due(now)
    if oldest is None or now - oldest <= allowed:
        return None
    return (
        f"The workers run but have fallen behind: requests and feedback from {moment(oldest)} are not counted yet.",
        "Give the workers and the database more CPU. After an outage they catch up by themselves.",
    )
