"""The decision log: a filtered list, the same as a file, and one decision in full."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from feedback.intake.record import feedback_of, latest_by_source
from feedback.models import Settlement
from feedback.reporting.decision_export import Format, export
from routing import clock
from routing.models import Decision, LanguageModel, Outcome, PromptText, ResponseText, Task
from routing.models.reading import Ending
from slarconsole.access.roles import REVIEW
from slarconsole.console import explanation
from slarconsole.console.access import viewer_required
from slarconsole.console.cascade import drafts_of, ending_of, why_kept_or_replaced
from slarconsole.console.decision_filters import FilterForm
from slarconsole.console.errors import refuse_invalid

PAGE_SIZE = 50


@viewer_required
def index(request: HttpRequest) -> HttpResponse:
    form = FilterForm(request.GET)
    found, older = form.search().page(PAGE_SIZE, form.cleaned_data["before"]) if form.is_valid() else ([], None)
    if len(found) == 1 and form.cleaned_data["q"] and not form.cleaned_data["before"]:
        return redirect("decision", found[0].pk)
    tasks, names, rows = Task.objects.in_bulk(), dict(LanguageModel.objects.values_list("pk", "name")), []
    for decision in found:
        settlement = getattr(decision, "settlement", None)
        first, last = names[decision.model_id], names[(settlement or decision).model_id]
        replaced = first if first != last and ending_of(decision) == Ending.REPLACED else None
        rows.append((decision, settlement, tasks[decision.task_id], last, replaced))
    shown = FilterForm(initial=form.cleaned_data) if form.is_valid() else form
    context = {"form": shown, "address": form.address, "rows": rows, "older": older}
    return render(request, "console/decisions.html", context)


@viewer_required
def download(request: HttpRequest, file_format: Format) -> StreamingHttpResponse:
    refuse_invalid(form := FilterForm(request.GET))

    async def query(work: Callable[[], Any]) -> Any:
        return await sync_to_async(work)()

    return export(form.search(), file_format, query)


def _own_usd(outcome: Outcome, settlement: Settlement | None) -> float | None:
    """An outcome that came without a price gets one when it is settled."""
    if outcome.cost_usd is None and settlement and settlement.cost_reported:
        return settlement.cost_usd - outcome.further_usd
    return outcome.cost_usd


@viewer_required
def page(request: HttpRequest, decision_id: UUID) -> HttpResponse:
    decision = get_object_or_404(Decision.objects.select_related("task", "outcome", "settlement"), pk=decision_id)
    names = dict(LanguageModel.objects.values_list("pk", "name"))
    outcome, feedback = getattr(decision, "outcome", None), feedback_of(decision)
    latest, settlement = latest_by_source(feedback), getattr(decision, "settlement", None)
    age, response = clock.now() - decision.created_at, None
    later = Decision.objects.filter(turn=decision.turn or decision.pk, continues=decision.pk, passed_over__isnull=False)
    drafted = ending_of(decision) != Ending.WATCHED
    context = {
        "decision": decision,
        "model": names[decision.model_id],
        "why": explanation.why(decision, names, drafted=drafted),
        "rivals": explanation.rivals(decision, names, drafted=drafted),
        "outcome": outcome,
        "replaced_by": later.values_list("pk", flat=True).first(),
        "settlement": settlement,
        "ending": outcome and explanation.ending(decision, outcome, names),
        "silence": explanation.silence(outcome, settlement),
        "own_usd": outcome and _own_usd(outcome, settlement),
        "further_calls": [(names[call.model_id], call) for call in outcome.further_calls] if outcome else [],
        "tags": sorted((decision.tags or {}).items()),
        "text_expired": decision.task.stores_text(audited=decision.audit) and age.days >= decision.task.text_days,
        "feedback": [(entry, latest[entry.source] is entry) for entry in feedback],
        "trials": [(names[trial.model_id], trial) for trial in decision.trials.order_by("called_at", "pk")],
    }
    if request.user.has_perm(REVIEW):
        context["prompt"] = PromptText.objects.filter(pk=decision_id).first()
        response = context["response"] = ResponseText.objects.filter(pk=decision_id).first()
    if outcome:
        context["drafts"] = drafts_of(outcome, response, names)
        context["drafts_why"] = why_kept_or_replaced(decision, outcome, names)
    return render(request, "console/decision.html", context)
