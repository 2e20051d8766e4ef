"""The review queue. A page shows a prompt and its response, and nothing that could sway the verdict."""

from random import randrange
from typing import cast
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from feedback.reporting.task_status import task_statuses
from feedback.review.outlook import Outlook
from feedback.review.queue import current_verdicts, give_verdict
from routing.engine.assessment import MIN_AUDITS
from routing.ids import LOTS, lot_of
from routing.models import Decision, PromptText, ResponseText, Task
from slarconsole.console.access import reviewer_required
from slarconsole.console.task_page import summary_for

UNDO_DEPTH = 20
MORE_VERDICTS = (25, 100, 500)


class Place(forms.Form):
    """Where a reviewer is in the queue, and how many verdicts they have given on the way."""

    after = forms.IntegerField(min_value=0, max_value=LOTS, required=False)
    done = forms.IntegerField(min_value=0, max_value=10**6, required=False)
    control = forms.IntegerField(min_value=0, max_value=10**6, required=False)  # Those of them in the control group.
    decision = forms.UUIDField(required=False)


class VerdictForm(Place):
    action = forms.ChoiceField(choices=[(name, name) for name in ("yes", "no", "skip", "undo")])


def _trail_key(slug: str) -> str:
    """The session keeps the latest verdicts under this key, for undoing."""
    return f"reviewed:{slug}"


@reviewer_required
def index(request: HttpRequest) -> HttpResponse:
    listed = task_statuses(list(Task.objects.filter(retired=False)))
    outlooks = [Outlook(task_status) for task_status in listed]
    outlooks.sort(key=lambda each: (not each.queue.ready, -each.needed, -each.pairs_needed, -(each.half_width(0) or 1)))
    return render(request, "console/review_index.html", {"outlooks": outlooks})


@reviewer_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    summary, place = summary_for(slug), Place(request.GET)
    place.full_clean()
    after = place.cleaned_data.get("after")
    audits = Decision.objects.filter(task=summary.task, audit=True).values_list("pk", flat=True)
    reopened = audits.filter(pk=undone).first() if (undone := place.cleaned_data.get("decision")) else None
    outlook = Outlook(summary, randrange(LOTS) if after is None else after, reopened)
    steps = sorted({outlook.needed or outlook.pairs_needed or MORE_VERDICTS[0], *MORE_VERDICTS[1:]})
    widths = [(more, width) for more in (0, *steps) if (width := outlook.half_width(more))]
    context = {
        "task": summary.task,
        "summary": summary,
        "outlook": outlook,
        "min_audits": MIN_AUDITS,
        "widths": widths,
        "widest": max((width for _, width in widths), default=0),
        "prompt": PromptText.objects.filter(pk=outlook.upcoming).first(),
        "response": ResponseText.objects.filter(pk=outlook.upcoming).first(),
        "done": place.cleaned_data.get("done") or 0,
        "control": place.cleaned_data.get("control") or 0,
        "can_undo": bool(request.session.get(_trail_key(slug))),
        "last": request.GET.get("last"),
    }
    return render(request, "console/review.html", context)


@reviewer_required
@require_POST
def verdict(request: HttpRequest, slug: str) -> HttpResponse:
    task, form = get_object_or_404(Task, slug=slug), VerdictForm(request.POST)
    if not form.is_valid():
        raise BadRequest(f"These fields could not be read: {', '.join(form.errors)}.")
    action, done, control = (form.cleaned_data[name] or 0 for name in ("action", "done", "control"))
    reviewer, trail = cast(User, request.user), request.session.get(_trail_key(slug), [])
    if action == "undo" and not trail:
        return redirect("task_review", slug)
    named = UUID(trail.pop()) if action == "undo" else form.cleaned_data["decision"]
    audit, place, step = get_object_or_404(Decision, pk=named, task=task, audit=True), {}, 0
    if action == "undo":
        give_verdict(audit.pk, reviewer, None)
        place, step = {"decision": audit.pk}, -1
        action = "shared" if current_verdicts([audit.pk]) else action
    elif action != "skip":
        give_verdict(audit.pk, reviewer, action == "yes")
        trail, step = [*trail, audit.pk.hex][-UNDO_DEPTH:], 1
    request.session[_trail_key(slug)] = trail
    counts = {"done": max(done + step, 0), "control": max(control + step * (not audit.routed), 0)}
    query = urlencode({"after": lot_of(audit.pk), **counts, **place, "last": action})
    return redirect(f"{reverse('task_review', args=[slug])}?{query}")
