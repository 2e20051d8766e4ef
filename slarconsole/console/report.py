"""The SLA report, as a page that prints."""

from datetime import date, datetime, timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils import timezone

from feedback.reporting import bill
from feedback.reporting.moments import check_year, end_of, start_of
from feedback.reporting.sla_report import Report, reports_for
from feedback.upkeep.report_tags import recounting
from routing import clock
from routing.models import Task
from slarconsole.console.access import known_zones, viewer_required
from slarconsole.console.ranges import TimeRange

MONTHS_OFFERED = 6


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"})

    def validate(self, value: date | None) -> None:
        try:
            if value:
                check_year(value)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class ReportForm(forms.Form):
    task = forms.ModelChoiceField(Task.objects.all(), to_field_name="slug", empty_label="All tasks", required=False)
    month = DayField(input_formats=["%Y-%m"], required=False, error_messages={"invalid": "Write it like 2026-03."})
    start = DayField(label="First day", required=False)
    end = DayField(label="Last day", required=False)
    zone = forms.ChoiceField(
        label="Time zone",
        choices=lambda: [(name, name) for name in sorted(known_zones())],
        required=False,
        error_messages={"invalid_choice": "Name it like America/New_York or UTC."},
    )

    def clean(self) -> None:
        """Without days, the period is the chosen month, or this one. Without a zone, it is the visitor's."""
        if self.errors:
            return
        chosen = self.cleaned_data
        chosen["zone"] = ZoneInfo(chosen["zone"] or timezone.get_current_timezone_name())
        today = timezone.localdate(clock.now(), chosen["zone"])
        if not (chosen["start"] or chosen["end"]):
            chosen["start"] = chosen["month"] or today.replace(day=1)
            chosen["end"] = _month_end(chosen["start"])
        chosen["end"] = chosen["end"] or today
        chosen["start"] = chosen["start"] or chosen["end"].replace(day=1)
        if chosen["start"] > chosen["end"]:
            self.add_error("end", "It must not come before the first day.")

    def period(self) -> tuple[datetime, datetime]:
        chosen = self.cleaned_data
        return start_of(chosen["start"], chosen["zone"]), end_of(chosen["end"], chosen["zone"])

    @property
    def whole_month(self) -> date | None:
        first: date = self.cleaned_data["start"]
        return first if (first.day, self.cleaned_data["end"]) == (1, _month_end(first)) else None

    @property
    def address(self) -> QueryDict:
        """The page's query, with its days and its zone, so that it means the same period to anyone who opens it."""
        chosen, month = self.cleaned_data, self.whole_month
        days = {"month": f"{month:%Y-%m}"} if month else {name: chosen[name] for name in ("start", "end")}
        return QueryDict(urlencode(days | {name: chosen[name] for name in ("zone", "task") if chosen[name]}))

    def reports(self) -> list[Report]:
        if task := self.cleaned_data["task"]:
            return reports_for([task], *self.period())
        reports = reports_for(list(Task.objects.all()), *self.period())
        return [
            each
            for each in reports
            if each.models or each.requests or each.unlogged or (each.targets and not each.task.retired)
        ]


def _month_end(first: date) -> date:
    return (first + timedelta(days=31)).replace(day=1) - timedelta(days=1)


def _recent_months() -> list[date]:
    months = [timezone.localdate(clock.now()).replace(day=1)]
    while len(months) < MONTHS_OFFERED:
        months.insert(0, (months[0] - timedelta(days=1)).replace(day=1))
    return months


@viewer_required
def page(request: HttpRequest) -> HttpResponse:
    form = ReportForm(request.GET)
    context: dict[str, Any] = {"form": form, "checked": form, "months": _recent_months(), "address": QueryDict()}
    if not form.is_valid():
        return render(request, "console/report.html", context)
    chosen, reports, (start, end) = form.cleaned_data, form.reports(), form.period()
    with timezone.override(chosen["zone"]):
        context |= {
            "form": ReportForm(initial=chosen),
            "address": form.address,
            "period": urlencode(TimeRange(start, end, None).query),
            "reports": reports,
            "all_models": bill.by_model(each.totals for each in reports) if len(reports) > 1 else None,
            "all_usd": sum(each.spend_usd for each in reports),
            "tagged": any(each.task.report_tag for each in reports),
            "recounting": recounting(),
            "first": chosen["start"],
            "last": chosen["end"],
            "month": form.whole_month,
            "rounded": reports and (reports[0].start, reports[0].end) != (start, end),
            "running": end > clock.now(),
            "made_at": clock.now(),
        }
        return render(request, "console/report.html", context)
