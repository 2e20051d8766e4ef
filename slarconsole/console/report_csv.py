"""The report as CSV: a row for each task, or for each of its models, or for each value of its report tag."""

from collections.abc import Callable, Iterator
from operator import attrgetter

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from feedback.reporting import spreadsheet
from feedback.reporting.sla_report import Report
from slarconsole.console import wording
from slarconsole.console.access import viewer_required
from slarconsole.console.errors import refuse_invalid
from slarconsole.console.report import ReportForm


def _targets(report: Report) -> str:
    return "; ".join(f"{promise} from {timezone.localtime(promise.since):%Y-%m-%d %H:%M}" for promise in report.targets)


PERIOD: dict[str, Callable[[Report], object]] = {
    "task": attrgetter("task.slug"),
    "start": lambda report: timezone.localtime(report.start).isoformat(),
    "end": lambda report: timezone.localtime(report.end).isoformat(),
}
# A new column goes last, since a reader may go by position.
OF_A_TASK: dict[str, Callable[[Report], object]] = PERIOD | {
    "targets": _targets,
    "mean_target": attrgetter("assessment.target"),
    "status": attrgetter("status"),
    "proven": attrgetter("assessment.proven"),
    "satisfaction": attrgetter("assessment.estimate"),
    "satisfaction_low": attrgetter("assessment.low"),
    "satisfaction_high": attrgetter("assessment.high"),
    "evidence": lambda report: wording.basis(report.assessment),
    "audits": attrgetter("assessment.audits"),
    "judge_pairs": attrgetter("assessment.pairs"),
    "judge_agreement": attrgetter("assessment.agreement"),
    "requests": attrgetter("requests"),
    "answers_under_sla": attrgetter("assessment.answers"),
    "control_answers": attrgetter("control.answers"),
    "failed": attrgetter("failed"),
    "model_spend_usd": attrgetter("model_usd"),
    "judge_spend_usd": attrgetter("judge_usd"),
    "requests_at_expected_cost": attrgetter("unreported"),
    "saving_usd": lambda report: report.saving and report.saving.usd,
    "saving_low_usd": lambda report: report.saving and report.saving.low,
    "saving_high_usd": lambda report: report.saving and report.saving.high,
    "saving_basis": lambda report: report.saving and ("measured" if report.saving.measured else "estimated"),
    "excluded": attrgetter("excluded"),
    "capped": attrgetter("capped"),
    "unlogged": attrgetter("unlogged"),
    "exclusions": lambda report: "; ".join(exclusion.reason for exclusion in report.exclusions),
    "simulated": lambda _: settings.SIMULATED,
    "saving_against": lambda report: report.saving and "; ".join(report.saving.against),
    "trial_spend_usd": attrgetter("trial_usd"),
    "evaluation_spend_usd": attrgetter("evaluation_usd"),
    "spend_usd": attrgetter("spend_usd"),
}
COSTS = ("serving_usd", "judge_usd", "trial_usd", "evaluation_usd", "spend_usd")
TOKENS = ("uncached_input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
OF_A_MODEL, OF_A_TAG = ("calls", "estimated_calls", *TOKENS, *COSTS), ("requests", *COSTS)


class DownloadForm(ReportForm):
    by = forms.ChoiceField(
        choices=[(name, name) for name in ("model", "tag")],
        required=False,
        error_messages={"invalid_choice": "Choose model or tag."},
    )


def _tasks(reports: list[Report]) -> Iterator[list[object]]:
    yield [*OF_A_TASK]
    yield from ([read(report) for read in OF_A_TASK.values()] for report in reports)


def _models(reports: list[Report]) -> Iterator[list[object]]:
    yield [*PERIOD, "model", *OF_A_MODEL, "simulated"]
    for report in reports:
        period = [read(report) for read in PERIOD.values()]
        yield from ([*period, line.name, *attrgetter(*OF_A_MODEL)(line), settings.SIMULATED] for line in report.models)


def _tags(reports: list[Report]) -> Iterator[list[object]]:
    yield [*PERIOD, "tag", "value", *OF_A_TAG, "simulated"]
    for report in reports:
        about = [*(read(report) for read in PERIOD.values()), report.task.report_tag]
        yield from ([*about, line.name, *attrgetter(*OF_A_TAG)(line), settings.SIMULATED] for line in report.tags)


@viewer_required
def download(request: HttpRequest) -> HttpResponse:
    refuse_invalid(form := DownloadForm(request.GET))
    chosen = form.cleaned_data
    with timezone.override(chosen["zone"]):
        text = spreadsheet.as_csv({"": _tasks, "model": _models, "tag": _tags}[chosen["by"]](form.reports()))
    name = f"{f'spend-by-{by}' if (by := chosen['by']) else 'sla'}-{chosen['task'] or 'all'}"
    headers = {"Content-Disposition": f'attachment; filename="{name}-{chosen["start"]}-{chosen["end"]}.csv"'}
    return HttpResponse(text, content_type=spreadsheet.CONTENT_TYPE, headers=headers)
