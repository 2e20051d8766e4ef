"""The decision log: a filtered list, and one decision in full."""

from typing import Any
from uuid import UUID

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from feedback.intake.record import feedback_of, latest_by_source
from feedback.models.settlement import KINDS
from feedback.reporting.decision_search import decisions_named, newest_decisions
from routing.models import Decision, LanguageModel, PromptText, ResponseText, Task
from routing.models.links import MAX_ID_CHARS
from slarconsole.access.roles import REVIEW
from slarconsole.console import explanation
from slarconsole.console.access import viewer_required
from slarconsole.console.ranges import PeriodForm

PAGE_SIZE = 50
FEEDBACK_FILTERS = {
    "": ("Any", Q()),
    "complaint": ("Complaint", KINDS["complaint"]),
    "praise": ("Praise", KINDS["praise"]),
    "silent": ("No rating", Q(rating__isnull=True)),
    "audited": ("Drawn for audit", KINDS["audited"]),
    "rejected": ("Failed its audit", KINDS["rejected"]),
    "failed": ("Call failed", KINDS["failed"]),
}


class FilterForm(PeriodForm):
    q = forms.CharField(label="Id or reference", max_length=MAX_ID_CHARS, required=False)
    task = forms.ModelChoiceField(Task.objects.all(), to_field_name="slug", empty_label="All", required=False)
    model = forms.ModelChoiceField(LanguageModel.objects.all(), to_field_name="name", empty_label="All", required=False)
    feedback = forms.ChoiceField(
        choices=[(name, label) for name, (label, _) in FEEDBACK_FILTERS.items()], required=False
    )
    before = forms.UUIDField(required=False)


def _matching(chosen: dict[str, Any], tasks: list[Task]) -> list[Decision]:
    """One more than a page, which tells whether another follows."""
    tests = {"model": chosen["model"], "created_at__gte": chosen["start"], "created_at__lt": chosen["end"]}
    wanted = FEEDBACK_FILTERS[chosen["feedback"]][1] & Q(**{name: value for name, value in tests.items() if value})
    searched = [chosen["task"]] if chosen["task"] else tasks
    return newest_decisions(searched, wanted, before=chosen["before"], limit=PAGE_SIZE + 1)


@viewer_required
def index(request: HttpRequest) -> HttpResponse:
    form, tasks, found = FilterForm(request.GET), Task.objects.in_bulk(), []
    if form.is_valid() and (name := form.cleaned_data["q"]):
        found = decisions_named(name, limit=PAGE_SIZE)
        if len(found) == 1:
            return redirect("decision", found[0].pk)
    elif form.is_valid():
        found = _matching(form.cleaned_data, list(tasks.values()))
    names, rows = dict(LanguageModel.objects.values_list("pk", "name")), []
    for decision in found[:PAGE_SIZE]:
        settlement = getattr(decision, "settlement", None)
        rows.append((decision, settlement, tasks[decision.task_id], names[(settlement or decision).model_id]))
    older = found[PAGE_SIZE - 1].pk if len(found) > PAGE_SIZE else None
    return render(request, "console/decisions.html", {"form": form, "rows": rows, "older": older})


@viewer_required
def page(request: HttpRequest, decision_id: UUID) -> HttpResponse:
    decision = get_object_or_404(Decision.objects.select_related("task", "outcome", "settlement"), pk=decision_id)
    names = dict(LanguageModel.objects.values_list("pk", "name"))
    outcome, feedback = getattr(decision, "outcome", None), feedback_of(decision)
    latest = latest_by_source(feedback)
    context = {
        "decision": decision,
        "model": names[decision.model_id],
        "why": explanation.why(decision, names),
        "rivals": explanation.rivals(decision, names),
        "outcome": outcome,
        "settlement": getattr(decision, "settlement", None),
        "fallback": outcome and outcome.model_id not in (None, decision.model_id) and names[outcome.model_id],
        "feedback": [(entry, latest[entry.source] is entry) for entry in feedback],
        "trials": [(names[trial.model_id], trial) for trial in decision.trials.order_by("called_at", "pk")],
    }
    if request.user.has_perm(REVIEW):
        context["prompt"] = PromptText.objects.filter(pk=decision_id).first()
        context["response"] = ResponseText.objects.filter(pk=decision_id).first()
    return render(request, "console/decision.html", context)
