"""Starts a task from a file: of results to import, or of prompts to evaluate."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRefresh

from feedback.examples import uploads
from feedback.examples.evaluation import DEFAULT_CAP_USD, MOST_MAX_TOKENS
from feedback.examples.importing import import_file
from feedback.examples.prompts import MAX_PROMPTS, read_prompts
from feedback.examples.summary import summary_of
from feedback.learning.job import STALE
from feedback.models import Example, PromptUpload
from routing.config.input_files import InputError
from routing.engine.assessment import MIN_AUDITS
from routing.models import Snapshot, Task
from slarconsole.console.access import PageRequest, operator_required
from slarconsole.console.task_page import summary_for

MAX_UPLOAD_MB = 10  # It is read in a web process, which also routes.
NAME_CHARS = 60


class StartForm(forms.Form):
    cap_usd = forms.FloatField(label="Spend at most (USD)", min_value=0)
    max_tokens = forms.IntegerField(label="Longest reply (tokens)", min_value=1, max_value=MOST_MAX_TOKENS)


@operator_required
def page(request: PageRequest, slug: str) -> HttpResponse:
    summary = summary_for(slug)
    task, problems = summary.task, []
    upload = PromptUpload.objects.filter(task=task).defer("prompts").first()
    if request.method == "POST":
        try:
            _act(request, task, upload)
        except InputError as error:
            problems = str(error).splitlines()
        else:
            return redirect("examples", slug)
    context: dict[str, Any] = {
        "task": task,
        "summary": summary,
        "upload": upload,
        "waits_for": _waits_for(task, upload),
    }
    if request.htmx:  # The forms must stay as they are, so only the progress is swapped until the wait is over.
        if context["waits_for"] != request.GET.get("waits_for"):
            return HttpResponseClientRefresh()
        return render(request, "console/examples.html", context)
    context |= {
        "problems": problems,
        "results": summary_of(task),
        "limits": {"mb": MAX_UPLOAD_MB, "prompts": MAX_PROMPTS, "examples": MIN_AUDITS},
    }
    if upload and upload.state == PromptUpload.State.READY:
        context |= _proposal(request, upload)
    return render(request, "console/examples.html", context, status=400 if problems else 200)


def _waits_for(task: Task, upload: PromptUpload | None) -> str:
    if upload and upload.under_way:
        return "evaluation"
    learned = Snapshot.objects.filter(task=task).exclude(basis=STALE).exists()
    return "learning" if not (learned or task.retired) and Example.objects.filter(task=task).exists() else ""


def _proposal(request: HttpRequest, upload: PromptUpload) -> dict[str, Any]:
    try:
        evaluation = uploads.evaluation_of(upload)
    except InputError as error:  # The task has been edited since.
        return {"obstacle": str(error)}
    given = request.POST if request.POST.get("action") == "start" else None
    form = StartForm(given, initial={"cap_usd": DEFAULT_CAP_USD, "max_tokens": upload.max_tokens})
    return {"evaluation": evaluation, "quote": evaluation.quote(), "form": form}


def _act(request: HttpRequest, task: Task, upload: PromptUpload | None) -> None:
    action = request.POST.get("action")
    if task.retired and action not in ("stop", "discard"):
        raise InputError("This task is retired.")
    if action == "import":
        with _saved(request.FILES.get("file")) as path:
            messages.success(request, " ".join(import_file(task, path, limit_mb=MAX_UPLOAD_MB).notes))
    elif action == "propose":
        with _saved(request.FILES.get("file")) as path:
            uploads.propose(task, path.name, read_prompts(path, limit_mb=MAX_UPLOAD_MB))
    elif action not in ("start", "stop", "discard"):
        raise BadRequest("The form names no action that this page knows.")
    elif upload is None or request.POST.get("upload") != str(upload.pk):
        raise InputError("Those prompts have been replaced or discarded since the page was shown.")
    elif action == "stop":
        uploads.stop(upload)
    elif action == "discard":
        uploads.discard(upload)
    elif upload.state == PromptUpload.State.READY:
        if not (form := StartForm(request.POST)).is_valid():
            raise InputError(*(f"{field.label}: {error}" for field in form for error in field.errors))
        uploads.start(upload, **form.cleaned_data)


@contextmanager
def _saved(file: UploadedFile[bytes] | None) -> Iterator[Path]:
    """Under its own name, since that tells its format. Errors name it without its folder."""
    if file is None:
        raise InputError("Choose a file first.")
    if (file.size or 0) > MAX_UPLOAD_MB * 2**20:
        raise InputError(f"{file.name}: is larger than {MAX_UPLOAD_MB} MB. The command line takes larger files.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / str(file.name)[-NAME_CHARS:]  # Django has left no folder in it.
        path.write_bytes(file.read())
        try:
            yield path
        except InputError as error:
            raise InputError(*(problem.replace(str(path), path.name) for problem in error.problems)) from error
