"""Alerts and deliveries are records of what happened: the admin shows them, and edits neither."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin
from unfold.decorators import display

from feedback.alerts.delivery.outbox import retry
from feedback.models import Alert, Delivery


class RecordAdmin(ModelAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Alert)
class AlertAdmin(RecordAdmin):
    list_display = ["title", "kind", "severity", "opened_at", "resolved_at"]
    list_filter = ["kind", "severity", "task"]
    search_fields = ["title"]
    exclude = ["clear_since", "announced_at"]

    def view_on_site(self, alert: Alert) -> str:
        return alert.get_absolute_url()


@admin.register(Delivery)
class DeliveryAdmin(RecordAdmin):
    list_display = ["title", "destination_name", "state", "attempts", "error", "created_at"]
    list_filter = ["destination_name", "event"]
    search_fields = ["title"]
    fields = ["destination_name", "title", "body", "state", "attempts", "error", "created_at", "sent_at", "due_at"]
    actions = ["retry_now"]

    @display(description="State", label={"Sent": "success", "Retrying": "warning", "Failed": "danger"})
    def state(self, delivery: Delivery) -> str:
        return delivery.state

    def has_retry_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("feedback.change_channel")

    @admin.action(description="Try again now", permissions=["retry"])
    def retry_now(self, request: HttpRequest, rows: QuerySet[Delivery]) -> None:
        self.message_user(request, f"Failed messages queued again: {retry(rows)}.")
