"""The time range of a page, read from its URL: `?range=24h`, or `?start=...&end=...`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast

from django import forms
from django.db.models import OuterRef, Subquery
from django.http import QueryDict
from django.utils import timezone

from feedback.models import Settlement
from feedback.reporting.moments import read_moment
from routing import clock
from routing.models import Task

PRESETS = {
    "15m": ("15 minutes", timedelta(minutes=15)),
    "1h": ("hour", timedelta(hours=1)),
    "6h": ("6 hours", timedelta(hours=6)),
    "24h": ("24 hours", timedelta(hours=24)),
    "7d": ("7 days", timedelta(days=7)),
    "30d": ("30 days", timedelta(days=30)),
    "90d": ("90 days", timedelta(days=90)),
}
LONGEST_DEFAULT = "7d"


class MomentField(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")

    def __init__(self, label: str, *, is_end: bool) -> None:
        super().__init__(label=label, required=False)
        self._is_end = is_end

    def to_python(self, value: Any) -> datetime | None:
        try:
            return read_moment(value.strip(), timezone.get_current_timezone(), is_end=self._is_end) if value else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class PeriodForm(forms.Form):
    start = MomentField("From", is_end=False)
    end = MomentField("To", is_end=True)

    @property
    def address(self) -> QueryDict:
        """The page's query, with each time's offset, so that it means the same period to anyone who opens it."""
        query = QueryDict(mutable=True)
        for name, values in cast(QueryDict, self.data).lists():
            if filled := [value for value in values if value]:
                query.setlist(name, filled)
        for name in ("start", "end"):
            if self.is_valid() and self.cleaned_data[name]:
                query[name] = timezone.localtime(self.cleaned_data[name]).isoformat()
        return query

    def clean(self) -> None:
        start, end = self.cleaned_data.get("start"), self.cleaned_data.get("end")
        if start and end and start >= end:
            self.add_error("end", "It must come after the start.")


class RangeForm(PeriodForm):
    range = forms.ChoiceField(
        choices=[(name, name) for name in PRESETS],
        required=False,
        error_messages={"invalid_choice": f"Choose one of {', '.join(PRESETS)}."},
    )

    def clean(self) -> None:
        super().clean()
        start = self.cleaned_data.get("start")
        if start and start >= clock.now():
            self.add_error("start", "It lies in the future.")
        elif self.cleaned_data.get("end") and not start and "start" not in self.errors:
            self.add_error("start", "A range with an end needs a start.")


@dataclass(frozen=True)
class TimeRange:
    start: datetime
    end: datetime | None  # None: up to now.
    preset: str | None

    @classmethod
    def last(cls, preset: str) -> TimeRange:
        return cls(clock.now() - PRESETS[preset][1], None, preset)

    @property
    def length(self) -> str:
        return PRESETS[self.preset][0] if self.preset else ""

    @property
    def query(self) -> dict[str, str]:
        if self.preset:
            return {"range": self.preset}
        ends = {"start": self.start, "end": self.end}
        return {name: timezone.localtime(at).isoformat() for name, at in ends.items() if at}


def default_range(tasks: Sequence[Task]) -> TimeRange:
    """The shortest that shows all of a young task's traffic."""
    first = Settlement.objects.filter(task=OuterRef("pk")).order_by("created_at").values("created_at")[:1]
    listed = Task.objects.filter(pk__in=[task.pk for task in tasks]).annotate(first=Subquery(first))
    now = clock.now()
    age = now - min(filter(None, listed.values_list("first", flat=True)), default=now)
    age = min(age, PRESETS[LONGEST_DEFAULT][1])
    return TimeRange.last(next(name for name, (_, length) in PRESETS.items() if length >= age))


def read_range(query: QueryDict, task: Task) -> tuple[TimeRange, RangeForm]:
    """A range that cannot be read gives way to the default, and the form says why."""
    form = RangeForm(query)
    if form.is_valid() and form.cleaned_data["start"]:
        return TimeRange(form.cleaned_data["start"], form.cleaned_data["end"], None), form
    if form.is_valid() and form.cleaned_data["range"]:
        return TimeRange.last(form.cleaned_data["range"]), form
    return default_range([task]), form
