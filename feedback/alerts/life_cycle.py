"""An alert opens once, follows its evidence, and resolves when its condition has stayed away.

Checks can run in several processes at once. Each step is therefore a conditional update, committed together with the
messages that tell of it.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from feedback.alerts.delivery import outbox
from feedback.alerts.endings import why_ended
from feedback.alerts.finding import Finding
from feedback.models import Alert, AlertKind, Event, Severity
from routing import clock

CLEAR_FOR = timedelta(seconds=60)
CLEAR_FOR_BY_KIND: dict[str, timedelta] = {
    AlertKind.DIVERGENCE: timedelta(seconds=10),  # The engine has waited for evidence already.
    AlertKind.LEARNING_STALLED: timedelta(seconds=30),
}
REMIND_EVERY = timedelta(days=1)


def reconcile(findings: Iterable[Finding], among: QuerySet[Alert], now: datetime) -> None:
    """Bring the alerts into line with `findings`. An open one `among` these that has no finding is on its way out."""
    found = {finding.subject: finding for finding in findings}
    for alert in among.filter(resolved_at=None):
        if finding := found.pop(alert.subject, None):
            _follow(alert, finding)
            _announce_if_due(alert, now)
            _tell_newcomers(alert, now)
        else:
            _let_go(alert, now)
    for finding in found.values():
        _open(finding, now)


def acknowledge(alert: Alert, by: str) -> None:
    """Someone is on it: no more reminders, unless it turns critical."""
    Alert.objects.open().filter(pk=alert.pk, acknowledged_at=None).update(
        acknowledged_at=clock.now(), acknowledged_by=by
    )


def silence(alert: Alert, duration: timedelta | None, by: str) -> None:
    """No messages for that long, even if the alert resolves and another like it opens. None ends the silence."""
    until = clock.now() + duration if duration else None
    Alert.objects.filter(pk=alert.pk).update(silenced_until=until, silenced_by=by if until else "")


def _open(finding: Finding, now: datetime) -> None:
    alert = Alert(task=finding.task, model=finding.model, kind=finding.kind, opened_at=now)
    alert.severity, alert.title, alert.text = finding.severity, finding.title, finding.text
    previous = Alert.objects.filter(task=finding.task, model=finding.model, kind=finding.kind).first()
    if previous and previous.silenced_at(now):
        alert.silenced_until, alert.silenced_by = previous.silenced_until, previous.silenced_by
    with suppress(IntegrityError), transaction.atomic():  # Another process has just opened it.
        alert.save()
        _announce_if_due(alert, now)


def _follow(alert: Alert, finding: Finding) -> None:
    row = Alert.objects.open().filter(pk=alert.pk)
    if (alert.title, alert.text, alert.clear_since) != (finding.title, finding.text, None):
        row.update(title=finding.title, text=finding.text, clear_since=None)
        alert.title, alert.text = finding.title, finding.text
    # Severity only ever rises, or a borderline case would page again and again.
    if finding.severity == Severity.CRITICAL and alert.severity != Severity.CRITICAL:
        row.filter(severity=alert.severity).update(
            severity=finding.severity, announced_at=None, acknowledged_at=None, acknowledged_by=""
        )
        alert.refresh_from_db()


def _announce_if_due(alert: Alert, now: datetime) -> None:
    if alert.acknowledged_at or alert.silenced_at(now):
        return
    if last := alert.announced_at:
        silence_ended = alert.silenced_until is not None and last < alert.silenced_until
        if not silence_ended and not (alert.severity == Severity.CRITICAL and now - last >= REMIND_EVERY):
            return
    with transaction.atomic():
        if Alert.objects.open().filter(pk=alert.pk, announced_at=last).update(announced_at=now):
            outbox.announce(alert, Event.REMINDER if last else Event.OPENED, now)


def _tell_newcomers(alert: Alert, now: datetime) -> None:
    """A channel that was added, switched on or widened since the alert opened."""
    if not alert.silenced_at(now) and outbox.yet_to_hear(alert):
        with transaction.atomic():
            if Alert.objects.open().select_for_update().filter(pk=alert.pk).first():
                outbox.catch_up(alert)


def _let_go(alert: Alert, now: datetime) -> None:
    row = Alert.objects.open().filter(pk=alert.pk, clear_since=alert.clear_since)
    if alert.clear_since is None:
        row.update(clear_since=now)
    elif now - alert.clear_since >= CLEAR_FOR_BY_KIND.get(alert.kind, CLEAR_FOR):
        alert.resolution = why_ended(alert, now)
        with transaction.atomic():
            if row.update(resolved_at=now, resolution=alert.resolution):
                outbox.announce_end(alert, now)
