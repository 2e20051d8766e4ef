"""What the admin pages of models, tasks and keys share: a history, and no deletion."""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLPattern
from simple_history.admin import SimpleHistoryAdmin
from simple_history.models import DeletedObject
from simple_history.template_utils import HistoricalRecordContextHelper

from routing.admin.stale_forms import MergingAdmin
from routing.config.history import save_as_one_edit
from routing.config.percentages import format_share

SHARES = ("max_drop", "target", "rollout", "audit_rate")


def sentence(problem: str) -> str:
    return f"{problem[:1].upper()}{problem[1:]}."


class CheckedForm(forms.ModelForm[Any]):
    """A form that also asks routing.config.validation, once each field is valid by itself."""

    def problems(self) -> Mapping[str, str]:
        raise NotImplementedError

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_bound and not self.errors:
            for field, problem in self.problems().items():
                self.add_error(field if field in self.fields else None, sentence(problem))


class ReadableChanges(HistoricalRecordContextHelper):  # type: ignore[misc]
    def stringify_delta_change_values(self, change: Any, old: Any, new: Any) -> tuple[str, str]:
        if isinstance(old, list):  # A pool, or a key's tasks or scopes: only what left and what joined.
            before, after = {*map(str, old)}, {*map(str, new)}
            return names(sorted(before - after)), names(sorted(after - before))
        return _readable(change.field, old), _readable(change.field, new)


def _readable(field: str, value: Any) -> str:
    if field in SHARES and value is not None:
        return format_share(value)
    if isinstance(value, DeletedObject):  # How the library gives an empty link. Nothing linked to is ever deleted.
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.10g}"
    return "none" if value in (None, "") else str(value)


class RecordedAdmin(SimpleHistoryAdmin, MergingAdmin):  # type: ignore[misc]
    object_history_list_template = "admin/routing/history_list.html"
    warn_unsaved_form = True
    add_fieldsets: Any = ()  # Where the page that adds a row differs from the one that changes it.
    fixed_once_saved: tuple[str, ...] = ()  # Applications and files know the row by these.
    history_notes: Mapping[str, str] = {}  # What it means when a field changes that no form shows.

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def revert_disabled(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def get_urls(self) -> list[URLPattern]:
        # Reverting would bring back a revoked key, and a task without its pool.
        return [url for url in super().get_urls() if not (url.name or "").endswith("_simple_history")]

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.add_fieldsets if obj is None and self.add_fieldsets else super().get_fieldsets(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        return (*self.readonly_fields, *(self.fixed_once_saved if obj else ()))

    def get_historical_record_context_helper(self, request: HttpRequest, record: Any) -> ReadableChanges:
        return ReadableChanges(self.model, record)

    def set_history_delta_changes(self, request: HttpRequest, historical_records: Any, **options: Any) -> None:
        records = list(historical_records)
        if records and (earlier := records[-1].prev_record):  # It is on the next page.
            records.append(earlier)
        super().set_history_delta_changes(request, records, **options)
        for new, old in pairwise(records):
            new.notes = [note for name, note in self.history_notes.items() if getattr(new, name) != getattr(old, name)]

    def history_view_title(self, request: HttpRequest, obj: Any) -> str:
        return f"History of {obj}"

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if form.has_changed() or not change:
            obj._history_user = request.user
            save_as_one_edit(obj, form.save_m2m)

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        """Done by save_model, within the same entry of history."""

    def edit_each(
        self,
        request: HttpRequest,
        rows: QuerySet[Any],
        values: Mapping[str, Any],
        *,
        done: str,
        problems: Callable[[Any], Mapping[str, str]] = lambda row: {},
    ) -> list[Any]:
        """The body of a list action: save `values` on each row that allows it, and say what happened."""
        edited = []
        with transaction.atomic():
            for row in self.model.objects.select_for_update().filter(pk__in=list(rows.values_list("pk", flat=True))):
                changed = any(getattr(row, field) != value for field, value in values.items())
                vars(row).update(values, _history_user=request.user)
                if found := problems(row):
                    self.message_user(request, f"{row} was not {done}: {'; '.join(found.values())}.", messages.ERROR)
                    continue
                if changed:
                    row.save()
                edited.append(row)
        if edited:
            self.message_user(request, f"{done.capitalize()}: {names(edited)}.", messages.SUCCESS)
        return edited


def names(rows: Iterable[object]) -> str:
    return ", ".join(map(str, rows))
