import asyncio
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, JsonResponse
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST
from unfold.decorators import display

from routing.admin.base import RecordedAdmin, names
from routing.admin.endpoint_fields import (
    KEYS,
    EndpointsForm,
    NamesField,
    endpoint_fields,
    field_name,
    group_count,
    protocols_field,
    text_field,
)
from routing.config.endpoints import MAX_ENDPOINTS
from routing.config.price_catalogue import find_listing
from routing.config.validation import dependant_problems, model_problems
from routing.engine.costs import PRICE_KEYS
from routing.models import LanguageModel, Task
from routing.models.call_error import CallError
from routing.models.language_model import LONG_PROMPT_KEYS
from routing.upstream.connection_test import ConnectionReport, check_connection
from routing.upstream.credentials import upstream_key

MAX_LOOKUP_CHARS = 500
CALL_FIELDS = ("upstream_model", "protocols", "timeout_s", "parameters", "drop_parameters")


class LanguageModelForm(EndpointsForm):
    protocols = protocols_field("What its endpoints speak. None ticked: what a known provider speaks, or else chat.")
    drop_parameters = text_field("Drop parameters", "Left out of every call, such as: user, store", 1000, NamesField)

    def problems(self) -> Mapping[str, str]:
        return self.placed(dependant_problems(self.instance) | model_problems(self.instance))


class ConnectionForm(LanguageModelForm):
    """What a test of the connection needs. It obeys the same rules on keys as saving does."""

    name = forms.CharField(required=False, max_length=200)

    class Meta:
        model = LanguageModel
        fields = [*CALL_FIELDS, "context_tokens"]

    def problems(self) -> Mapping[str, str]:
        self.instance.name = self.cleaned_data["name"]
        needed = {"base_url": self.instance.base_url, "name": self.instance.upstream_name}
        missing = {field: "it is needed" for field, given in needed.items() if not given}
        return self.placed(model_problems(self.instance)) | missing

    def clean(self) -> dict[str, Any]:
        typed = self.cleaned_data
        for at in range(MAX_ENDPOINTS):  # Saving removes an endpoint whose address was cleared.
            if not typed.get(field_name("base_url", at)):
                typed |= dict.fromkeys(field_name(key, at) for key in KEYS)
        return super().clean()


def _with_endpoints(form: type[EndpointsForm], count: int) -> type[EndpointsForm]:
    return type(form.__name__, (form,), dict(endpoint_fields(count)))


@admin.register(LanguageModel)
class LanguageModelAdmin(RecordedAdmin):
    form = LanguageModelForm
    fixed_once_saved = ("name",)
    readonly_fields = ["latest_errors"]
    list_display = ["name", "state", "input_price", "output_price", "context_size", "used_by"]
    list_filter = ["enabled", "retired"]
    search_fields = ["name", "upstream_model"]
    ordering = ["retired", "name"]
    actions = ["switch_off", "switch_on", "retire"]
    change_form_after_template = "admin/routing/model_helpers.html"  # type: ignore[assignment]

    class Media:
        js = ["admin/routing/catalogue.js", "admin/routing/connection.js"]

    def get_fieldsets(self, request: HttpRequest, obj: LanguageModel | None = None) -> list[Any]:
        groups = [[field_name(key, at) for key in KEYS] for at in range(group_count(obj))]
        endpoints = [(f"Endpoint {at + 1}", {"fields": names}) for at, names in enumerate(groups)]
        if len(groups) > len(obj.endpoints if obj else ()):
            endpoints[-1] = ("Add another endpoint", {"fields": groups[-1], "classes": ["collapse"]})
        editable = self.has_change_permission(request, obj) if obj else True
        return [
            (None, {"fields": ["name", "enabled", *(["latest_errors"] if obj else [])]}),
            ("Prices and size", {"fields": [*PRICE_KEYS, "cache_write_lifetimes", "context_tokens"]}),
            ("Prices of long prompts", {"fields": [f"long_{key}" for key in LONG_PROMPT_KEYS]}),
            ("Calls", {"fields": [*CALL_FIELDS, "version"]}),
            *(endpoints if editable else [("Endpoints", {"fields": ["endpoints"]})]),
            ("Abilities", {"fields": ["supports_tools", "supports_images", "supports_structured_output"]}),
            ("Retirement", {"fields": ["retired"]}),
        ]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, form=_with_endpoints(self.form, group_count(obj)), **kwargs)

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("tasks")

    def get_urls(self) -> list[URLPattern]:
        guarded = self.admin_site.admin_view
        return [
            path("catalogue/", guarded(self.catalogue_view), name="routing_languagemodel_catalogue"),
            path("test/", guarded(require_POST(self.test_view)), name="routing_languagemodel_test"),
            *super().get_urls(),
        ]

    def test_view(self, request: HttpRequest) -> JsonResponse:
        if not (self.has_add_permission(request) or self.has_change_permission(request)):
            raise PermissionDenied
        form = _with_endpoints(ConnectionForm, MAX_ENDPOINTS)(request.POST)
        if form.is_valid():
            return JsonResponse(asyncio.run(check_connection(form.instance))._asdict())
        problems = (f"{form[field].label}: {errors[0]}" for field, errors in form.errors.items())
        return JsonResponse(ConnectionReport(False, " ".join(problems))._asdict())

    def catalogue_view(self, request: HttpRequest) -> JsonResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        model, base_url = (request.GET.get(key, "").strip()[:MAX_LOOKUP_CHARS] for key in ("model", "base_url"))
        listing = find_listing(model, base_url)
        return JsonResponse({"listing": listing and asdict(listing)})

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        for variable in {name for address in obj.addresses for name in address.variables}:
            if upstream_key(variable) is None:
                warning = f"{variable} is not set on the server, so calls to {obj} will have no key."
                self.message_user(request, warning, messages.WARNING)
        if "enabled" in form.changed_data and not obj.enabled:
            self._warn_of_tasks_relying_on(request, obj)

    @display(description="State", label={"On": "success", "Off": "warning"})
    def state(self, model: LanguageModel) -> str:
        return "Retired" if model.retired else "On" if model.enabled else "Off"

    @admin.display(description="Input, $ per million", ordering="input_usd_per_mtok")
    def input_price(self, model: LanguageModel) -> str:
        return f"{model.input_usd_per_mtok:g}"

    @admin.display(description="Output, $ per million", ordering="output_usd_per_mtok")
    def output_price(self, model: LanguageModel) -> str:
        return f"{model.output_usd_per_mtok:g}"

    @admin.display(description="Context size", ordering="context_tokens")
    def context_size(self, model: LanguageModel) -> str:
        return f"{model.context_tokens:,}" if model.context_tokens else "No limit"

    @admin.display(description="Latest errors")
    def latest_errors(self, model: LanguageModel) -> str:
        return render_to_string("console/parts/call_errors.html", {"errors": CallError.latest_of([model])})

    @admin.display(description="In the pool of")
    def used_by(self, model: LanguageModel) -> str:
        return names(task for task in model.tasks.all() if not task.retired) or "No task"

    @admin.action(description="Switch off", permissions=["change"])
    def switch_off(self, request: HttpRequest, rows: QuerySet[LanguageModel]) -> None:
        for model in self.edit_each(
            request, rows, {"enabled": False}, done="switched off", problems=dependant_problems
        ):
            self._warn_of_tasks_relying_on(request, model)

    @admin.action(description="Switch on", permissions=["change"])
    def switch_on(self, request: HttpRequest, rows: QuerySet[LanguageModel]) -> None:
        self.edit_each(request, rows, {"enabled": True}, done="switched on", problems=_still_retired)

    @admin.action(description="Retire", permissions=["change"])
    def retire(self, request: HttpRequest, rows: QuerySet[LanguageModel]) -> None:
        self.edit_each(request, rows, {"retired": True}, done="retired", problems=dependant_problems)

    def _warn_of_tasks_relying_on(self, request: HttpRequest, model: LanguageModel) -> None:
        # Not a refusal: an emergency must not wait for every task to be edited.
        if tasks := Task.objects.filter(Q(safe_model=model) | Q(pinned_model=model), retired=False):
            warning = f"{model} is the safe or pinned model of {names(tasks)}. Other models serve while it is off."
            self.message_user(request, warning, messages.WARNING)


def _still_retired(model: LanguageModel) -> Mapping[str, str]:
    return {"retired": "it is retired, which its own page undoes"} if model.retired else {}
