"""What is marked on a task's time axes: edits and alerts."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from feedback.edits import edits_of
from feedback.models import Alert
from routing.models import Task

MAX_EVENTS = 40


@dataclass(frozen=True)
class Event:
    at: datetime
    text: str
    alert: Alert | None = None


def events_of(task: Task, start: datetime, end: datetime) -> list[Event]:
    """The latest, newest first."""
    alerts = Alert.objects.filter(Q(task=task) | Q(task=None), opened_at__range=(start, end))[:MAX_EVENTS]
    events = [Event(alert.opened_at, alert.title, alert) for alert in alerts]
    events += [Event(edit.at, edit.text) for edit in edits_of(task, start, end)]
    return sorted(events, key=lambda event: event.at, reverse=True)[:MAX_EVENTS]
