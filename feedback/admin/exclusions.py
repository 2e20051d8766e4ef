from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from feedback.models import Exclusion
from routing.admin.base import RecordedAdmin

MATCH = ("task", "user", "key", "start", "end")


@admin.register(Exclusion)
class ExclusionAdmin(RecordedAdmin):
    list_display = ["reason", "state", *MATCH, "created_at"]
    list_select_related = ["task", "key"]
    actions = ["lift"]
    fixed_once_saved = MATCH  # Other values would leave the first decisions excluded for good. Lift it and add another.
    add_fieldsets = [
        (None, {"fields": ["reason"]}),
        (
            "Which decisions",
            {
                "fields": MATCH,
                "description": "Those that match every field given leave the SLA and learning; their cost stays. "
                "Times are in UTC.",
            },
        ),
    ]
    fieldsets = [(None, {"fields": ["reason", "lifted"]}), add_fieldsets[1]]

    @display(description="State", label={"In force": "warning", "Restating": "info"})  # type: ignore[untyped-decorator]
    def state(self, exclusion: Exclusion) -> str:
        return "Restating" if exclusion.applied_at is None else "Lifted" if exclusion.lifted else "In force"

    @admin.action(description="Lift: count these decisions again", permissions=["change"])
    def lift(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        self.edit_each(request, rows, {"lifted": True}, done="lifted")
