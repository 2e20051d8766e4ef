"""What is marked on a task's time axes: edits and alerts."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from feedback.models import Alert
from feedback.reporting.config_changes import edits_of
from routing.models import Task

MAX_MARKS = 40


@dataclass(frozen=True)
class Mark:
    at: datetime
    text: str
    alert: Alert | None = None


def marks_of(task: Task, start: datetime, end: datetime) -> list[Mark]:
    """The latest, newest first."""
    alerts = Alert.objects.filter(Q(task=task) | Q(task=None), opened_at__range=(start, end))[:MAX_MARKS]
    events = [Mark(alert.opened_at, alert.title, alert) for alert in alerts]
    events += [Mark(edit.at, edit.text) for edit in edits_of(task, start, end)]
    return sorted(events, key=lambda event: event.at, reverse=True)[:MAX_MARKS]
