from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.decorators import display

from feedback.models import Exclusion
from routing.admin.base import RecordedAdmin
from routing.models import Decision

MATCH = ("task", "user", "key", "start", "end")
TONES = {"In force": "warning", "Restating": "info", "Matches nothing": "danger"}
MOST_COUNTED = 100_000


def _matched(exclusion: Exclusion) -> QuerySet[Decision]:
    """No index finds a key's decisions, but once they are restated they are among the few that are excluded."""
    restated = exclusion.key_id and exclusion.applied_at and not exclusion.lifted
    return exclusion.decisions().filter(settlement__excluded=True) if restated else exclusion.decisions()


def _counted(decisions: QuerySet[Decision]) -> str:
    found = decisions[: MOST_COUNTED + 1].count()
    return f"over {MOST_COUNTED:,} decisions" if found > MOST_COUNTED else f"{found:,} decision{'s' * (found != 1)}"


@admin.register(Exclusion)
class ExclusionAdmin(RecordedAdmin):
    list_display = ["reason", "state", "matches", *MATCH, "created_at"]
    list_select_related = ["task", "key"]
    actions = ["lift"]
    fixed_once_saved = MATCH  # Other values would leave the first decisions excluded for good. Lift it and add another.
    add_fieldsets: Any = [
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
    readonly_fields = ["state", "matches"]
    fieldsets = [(None, {"fields": ["reason", "lifted", "state", "matches"]}), add_fieldsets[1]]

    @display(description="State", label=TONES)
    def state(self, exclusion: Exclusion) -> str:
        if exclusion.applied_at is None:
            return "Restating"
        return "Lifted" if exclusion.lifted else "In force" if _matched(exclusion).exists() else "Matches nothing"

    @admin.display(description="Matches")
    def matches(self, exclusion: Exclusion) -> str:
        return _counted(_matched(exclusion))

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if change:
            return
        if obj.decisions().exists():
            self.message_user(request, f"It matches {_counted(obj.decisions())} so far.")
        else:
            text = "It matches no decision so far, and will apply to any that come. A user's id must match exactly."
            self.message_user(request, text, messages.WARNING)

    @admin.action(description="Lift: count these decisions again", permissions=["change"])
    def lift(self, request: HttpRequest, rows: QuerySet[Any]) -> None:
        self.edit_each(request, rows, {"lifted": True}, done="lifted")
