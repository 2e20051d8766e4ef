from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.decorators import display
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminTextareaWidget

from routing import clock
from routing.admin.base import RecordedAdmin, names
from routing.models import ApiKey, Scope, Task


class ApiKeyForm(forms.ModelForm[ApiKey]):
    scopes = forms.MultipleChoiceField(
        choices=[(value, f"{value}: {label}") for value, label in Scope.choices],
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text="A key that ships in a browser or an app should have the feedback scope alone.",
    )
    tasks = forms.ModelMultipleChoiceField(
        Task.objects.all(),
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
        help_text=ApiKey._meta.get_field("tasks").help_text,
    )

    class Meta:
        widgets = {"origins": UnfoldAdminTextareaWidget({"rows": 2})}


@admin.register(ApiKey)
class ApiKeyAdmin(RecordedAdmin):
    form = ApiKeyForm
    list_display = ["name", "state", "prefix", "scope_list", "task_list", "created_at"]
    search_fields = ["name", "prefix"]
    ordering = [F("revoked_at").desc(nulls_first=True), "name"]
    actions = ["revoke"]
    history_notes = {"revoked_at": "Revoked"}
    readonly_fields = ["prefix", "created_at", "revoked_at"]
    add_fieldsets: Any = [
        (None, {"fields": ["name", "scopes", "tasks", "origins"]}),
        ("Limits", {"fields": ["requests_per_minute", "monthly_cap_usd"]}),
    ]
    fieldsets = [*add_fieldsets, ("Secret", {"fields": [*readonly_fields]})]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("tasks")

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"scopes": Scope.values}

    def has_change_permission(self, request: HttpRequest, obj: ApiKey | None = None) -> bool:
        return super().has_change_permission(request, obj) and not (obj and obj.revoked_at)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if not change:
            vars(obj)["secret"] = obj.generate_secret()
        super().save_model(request, obj, form, change)

    def response_add(self, request: HttpRequest, obj: ApiKey, post_url_continue: str | None = None) -> HttpResponse:
        # Shown in this reply alone: a message would carry the secret through a cookie or the session table.
        context = {"title": f"New key: {obj}", "opts": self.opts, "secret": vars(obj)["secret"]}
        return TemplateResponse(request, "admin/routing/new_key.html", self.admin_site.each_context(request) | context)

    def response_repeated(self, request: HttpRequest, name: str) -> HttpResponse:
        reply = super().response_repeated(request, name)
        self.message_user(request, "If you did not see its secret, revoke it and add another.", messages.WARNING)
        return reply

    @display(description="State", label={"Active": "success"})
    def state(self, key: ApiKey) -> str:
        return "Revoked" if key.revoked_at else "Active"

    @admin.display(description="Scopes")
    def scope_list(self, key: ApiKey) -> str:
        return names(key.scopes)

    @admin.display(description="Tasks")
    def task_list(self, key: ApiKey) -> str:
        return names(key.tasks.all()) or "Every task"

    @admin.action(description="Revoke for good", permissions=["change"])
    def revoke(self, request: HttpRequest, rows: QuerySet[ApiKey]) -> None:
        self.edit_each(request, rows.filter(revoked_at=None), {"revoked_at": clock.now()}, done="revoked")
