"""`{% load console %}`: number formats, icons, badges and times."""

from datetime import datetime

from django import template
from django.http import HttpRequest
from django.templatetags.static import static
from django.utils import dateformat, timezone
from django.utils.html import format_html

from feedback.reporting.bill import Line
from routing import clock, formatting
from routing.config.percentages import format_drop
from slarconsole.console import wording
from slarconsole.console.frame import current_frame

register = template.Library()

for format_number in (
    *(formatting.compact, formatting.count, formatting.usd, formatting.duration),
    *(formatting.percent, formatting.target, formatting.points),
    *(wording.interval, wording.basis, wording.proof, wording.evidence, wording.cents, wording.overheads),
):
    register.filter(format_number.__name__, format_number)
register.filter("drop", format_drop)
register.simple_tag(wording.span)
register.simple_tag(current_frame)

SECTIONS = {
    "task_review": "review",
    "decision": "decisions",
    "task": "overview",
    "planner": "overview",
    "examples": "overview",
}
TAG_VALUES_SHOWN = 20
STATUS_TONES = {"holding": "good", "at_risk": "warning", "breached": "bad", "unreachable": "bad", "unverified": "plain"}


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("console/icons.svg"), name
    )


@register.simple_tag
def badge(label: str, tone: str = "plain", shape: str = "") -> str:
    """`tone` is good, warning, bad, accent or plain. `shape` names an icon, so that colour never stands alone."""
    return format_html('<span class="badge {}">{}{}</span>', tone, icon(shape) if shape else "", label)


@register.simple_tag
def status_badge(status: str) -> str:
    return badge(status.replace("_", " ").capitalize(), STATUS_TONES[status], status)


def _time(at: datetime, text: str) -> str:
    exact = dateformat.format(timezone.localtime(at), "j M Y, H:i:s T")
    return format_html('<time datetime="{}" title="{}">{}</time>', at.isoformat(), exact, text)


@register.filter
def ago(at: datetime | None) -> str:
    if not at:
        return "never"
    seconds = round((clock.now() - at).total_seconds())
    if abs(seconds) < 2:
        return _time(at, "just now")
    return _time(at, f"{formatting.duration(seconds)} ago" if seconds > 0 else f"in {formatting.duration(-seconds)}")


@register.filter
def moment(at: datetime | None, pattern: str = "j M Y, H:i") -> str:
    return _time(at, dateformat.format(timezone.localtime(at), pattern)) if at else formatting.MISSING


@register.filter
def times(number: float | None, factor: float | str) -> float | None:
    return None if number is None else number * float(factor)


@register.filter
def shortened(lines: list[Line]) -> list[object]:
    """The dearest values of a tag, then the others as one line, then what has no value."""
    others = [line for line in lines[TAG_VALUES_SHOWN:] if line.name]
    if len(others) < 2:
        return [*lines]
    summed = {name: sum(getattr(line, name) for line in others) for name in ("requests", "spend_usd")}
    return [*lines[:TAG_VALUES_SHOWN], {"others": len(others), **summed}, *lines[TAG_VALUES_SHOWN + len(others) :]]


@register.filter
def tone(status: str) -> str:
    return STATUS_TONES[status]


@register.filter
def section(request: HttpRequest) -> str:
    """The entry of the navigation that a page belongs under."""
    name = request.resolver_match.url_name if request.resolver_match else None
    return "alerts" if request.path.startswith("/alerts/") else SECTIONS.get(name or "", name or "")
