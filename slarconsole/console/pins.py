"""Pinning a task to one model, and removing the pin, without going through its form."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from routing.engine_inputs import pool_of
from routing.models import Task
from slarconsole.console.access import operator_required


@require_POST
@operator_required
@transaction.atomic
def pin(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_object_or_404(Task.objects.select_for_update(no_key=True), slug=slug, retired=False)
    choices = {"": None} | {str(model.pk): model for model in pool_of(task)}
    if (chosen := request.POST.get("model")) not in choices:
        messages.error(request, f"Nothing was changed: that model is switched off, or not in the pool of {task}.")
    else:
        if task.pinned_model != (model := choices[chosen]):
            task.pinned_model = model
            vars(task)["_history_user"] = request.user
            task.save()
        messages.success(request, f"{task} is pinned to {model}." if model else f"{task} is no longer pinned.")
    back = request.POST.get("next", "")
    is_ours = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
    return redirect(back) if is_ours else redirect("task", slug)
