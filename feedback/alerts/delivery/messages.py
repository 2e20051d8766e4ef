"""What a channel is told."""

from datetime import datetime
from typing import NamedTuple

from django.conf import settings

from feedback.alerts.finding import moment
from feedback.models import Alert, Event

PREFIXES = {Event.REMINDER: "Still open", Event.RESOLVED: "Resolved", Event.TEST: "Test"}


class Message(NamedTuple):
    event: str
    severity: str
    title: str
    body: str
    incident: str  # The same in all messages about one alert, so that a pager can close what it opened.


def headline(event: Event, severity: str, title: str) -> str:
    label = PREFIXES.get(event, severity.capitalize())
    # On one line: it becomes a mail header, and it holds names that users chose.
    return " ".join(f"[{label}{', simulated' if settings.SIMULATED else ''}] {title}".split())


def ending(why: str, opened_at: datetime, now: datetime) -> str:
    return f"{why}\n\nIt opened at {moment(opened_at)} and resolved at {moment(now)}."


def with_links(alert: Alert, text: str) -> str:
    chart = f"Chart: {settings.LINK_URL}{alert.chart_path}\n" if alert.chart_path else ""
    return f"{text}\n\n{chart}Alert: {settings.LINK_URL}{alert.get_absolute_url()}"
