"""A form stays open for minutes. Meanwhile a colleague may edit the same row, and Save may be pressed twice."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.models import ADDITION, LogEntry
from django.contrib.admin.utils import unquote
from django.db import models, transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.crypto import salted_hmac
from unfold.admin import ModelAdmin

SHOWN = "_shown"  # The hidden input with the stored values as they were when the page was made.

_as_json = partial(json.dumps, default=lambda value: value.pk if isinstance(value, models.Model) else str(value))


class MergingForm(forms.ModelForm[Any]):
    """Saves only what its user changed. A field that a colleague changed to something else is an error, once."""

    def shown(self) -> str:
        # A disabled field cannot be changed, and may hold a password's hash.
        return _as_json({field.name: field.initial for field in self if not field.field.disabled})

    def full_clean(self) -> None:
        conflicts = self._merge() if self.is_bound and self.instance.pk else []
        super().full_clean()
        for field in conflicts:
            self.add_error(
                field.name,
                f"Someone changed this to {_in_words(field)} after you opened the form. Save again to replace that.",
            )

    def _merge(self) -> list[forms.BoundField]:
        """Puts colleagues' edits into the posted data, and returns the fields that both have changed."""
        shown, stored, conflicts = {}, json.loads(self.shown()), []
        with suppress(ValueError, TypeError):
            shown = dict(json.loads(self.data.get(SHOWN, "")))
        self.data = data = QueryDict.copy(self.data)  # type: ignore[arg-type]
        for field in (self[name] for name in stored if shown.get(name, stored[name]) != stored[name]):
            if not _differs(field, shown[field.name]):
                value = field.field.prepare_value(field.initial)
                data.setlist(field.html_name, value if isinstance(value, list) else [value])
            elif _differs(field, stored[field.name]):
                conflicts.append(field)
        return conflicts


def _differs(field: forms.BoundField, value: Any) -> bool:
    if isinstance(value, str) and isinstance(field.data, str):
        return value.split() != field.data.split()  # A browser changes line endings.
    return field.field.has_changed(value, field.data)


def _in_words(field: forms.BoundField) -> str:
    value = field.field.prepare_value(field.initial)
    chosen = {str(each) for each in (value if isinstance(value, list) else [value])}
    labels = [str(label) for key, label in getattr(field.field, "choices", ()) if str(key) in chosen]
    return "nothing" if value in field.field.empty_values else f"“{', '.join(labels) or value!s:.300}”"


class MergingAdmin(ModelAdmin):
    change_form_before_template = "admin/routing/stale_form.html"  # type: ignore[assignment]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        return type(form.__name__, (MergingForm, form), {})

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if request.method != "POST":
            return super().changeform_view(request, object_id, *args, **kwargs)
        with transaction.atomic():
            # Two saves of one row take turns, and so do two additions by one person.
            row: Any = self.get_object(request, unquote(object_id)) if object_id else request.user
            if row is not None:
                row._meta.model._default_manager.select_for_update(no_key=True).filter(pk=row.pk).first()
            added = LogEntry.objects.filter(user=request.user.pk, action_flag=ADDITION)
            if not object_id and (first := added.filter(change_message__contains=_fingerprint(request)).first()):
                return self.response_repeated(request, first.object_repr)
            return super().changeform_view(request, object_id, *args, **kwargs)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        return super().log_addition(request, obj, [*message, {"posted": _fingerprint(request)}])

    def response_repeated(self, request: HttpRequest, name: str) -> HttpResponse:
        self.message_user(request, f"That form was sent twice. “{name}” was added once.", messages.WARNING)
        return redirect(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")


def _fingerprint(request: HttpRequest) -> str:
    """The same only for the same page, since each page has a CSRF token of its own."""
    return salted_hmac("added", request.path + request.POST.urlencode(), algorithm="sha256").hexdigest()
