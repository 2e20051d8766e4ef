"""The SLA report, as a page that prints and as CSV."""

import csv
from datetime import date, datetime, time, timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from feedback.reporting.sla_report import Report, reports_for
from routing import clock
from routing.models import Task
from slarconsole.console import wording
from slarconsole.console.access import viewer_required
from slarconsole.console.ranges import check_year

MONTHS_OFFERED = 6
FORMULA_STARTS = ("=", "+", "-", "@")


class DayField(forms.DateField):
    widget = forms.DateInput({"type": "date"})
    default_validators = [check_year]


class ReportForm(forms.Form):
    task = forms.ModelChoiceField(Task.objects.all(), to_field_name="slug", empty_label="All tasks", required=False)
    month = DayField(input_formats=["%Y-%m"], required=False, error_messages={"invalid": "Write it like 2026-03."})
    start = DayField(label="First day", required=False)
    end = DayField(label="Last day", required=False)

    def clean(self) -> None:
        """Without days, the period is the chosen month, or this one."""
        chosen, today = self.cleaned_data, timezone.localdate(clock.now())
        if self.errors:
            return
        if not (chosen["start"] or chosen["end"]):
            chosen["start"] = chosen["month"] or today.replace(day=1)
            chosen["end"] = _month_end(chosen["start"])
        chosen["end"] = chosen["end"] or today
        chosen["start"] = chosen["start"] or chosen["end"].replace(day=1)
        if chosen["start"] > chosen["end"]:
            self.add_error("end", "It must not come before the first day.")

    def period(self) -> tuple[datetime, datetime]:
        """From midnight to midnight in the visitor's zone."""
        first, after = self.cleaned_data["start"], self.cleaned_data["end"] + timedelta(days=1)
        zone = timezone.get_current_timezone()
        return datetime.combine(first, time(), zone), datetime.combine(after, time(), zone)

    def reports(self) -> list[Report]:
        if task := self.cleaned_data["task"]:
            return reports_for([task], *self.period())
        reports = reports_for(list(Task.objects.all()), *self.period())
        return [each for each in reports if each.requests or each.unlogged or (each.targets and not each.task.retired)]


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
    context: dict[str, Any] = {"form": form, "checked": form, "months": _recent_months()}
    if form.is_valid():
        first, last = form.cleaned_data["start"], form.cleaned_data["end"]
        context |= {
            "form": ReportForm(initial=form.cleaned_data),
            "reports": form.reports(),
            "first": first,
            "last": last,
            "month": first if (first.day, last) == (1, _month_end(first)) else None,
            "running": form.period()[1] > clock.now(),
            "made_at": clock.now(),
        }
    return render(request, "console/report.html", context)


def _row(report: Report, start: datetime, end: datetime) -> dict[str, object]:
    sla, saving = report.assessment, report.saving
    targets = (f"{promise} from {timezone.localtime(promise.since):%Y-%m-%d %H:%M}" for promise in report.targets)
    return {
        "task": report.task.slug,
        "start": start.isoformat(),
        "end": end.isoformat(),
        "targets": "; ".join(targets),
        "mean_target": sla.target,
        "status": report.status,
        "proven": sla.proven,
        "satisfaction": sla.estimate,
        "satisfaction_low": sla.low,
        "satisfaction_high": sla.high,
        "evidence": wording.basis(sla),
        "audits": sla.audits,
        "judge_pairs": sla.pairs,
        "judge_agreement": sla.agreement,
        "requests": report.requests,
        "answers_under_sla": sla.answers,
        "control_answers": report.control.answers,
        "failed": report.failed,
        "model_spend_usd": report.model_usd,
        "judge_spend_usd": report.judge_usd,
        "requests_at_expected_cost": report.unreported,
        "saving_usd": saving and saving.usd,
        "saving_low_usd": saving and saving.low,
        "saving_high_usd": saving and saving.high,
        "saving_basis": saving and ("measured" if saving.measured else "estimated"),
        "excluded": report.excluded,
        "capped": report.capped,
        "unlogged": report.unlogged,
        "exclusions": "; ".join(exclusion.reason for exclusion in report.exclusions),
        "simulated": settings.SIMULATED,
        "saving_against": saving and "; ".join(saving.against),
        "trial_spend_usd": report.trial_usd,
    }


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return f"'{value}"
    return f"{value:.6f}" if isinstance(value, float) else value


@viewer_required
def download(request: HttpRequest) -> HttpResponse:
    form = ReportForm(request.GET)
    if not form.is_valid():
        raise BadRequest(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
    rows = [_row(report, *form.period()) for report in form.reports()]
    name = f"sla-{form.cleaned_data['task'] or 'all'}-{form.cleaned_data['start']}-{form.cleaned_data['end']}.csv"
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = f'attachment; filename="{name}"'
    # Quoted, text stays in its cell also where the spreadsheet splits on semicolons.
    csv.writer(response, quoting=csv.QUOTE_ALL).writerows([*rows[:1], *(map(_cell, row.values()) for row in rows)])
    return response
