"""Adds the planner's reachable range to the task form, which routing cannot do: it knows nothing of feedback."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import admin
from unfold.widgets import UnfoldBooleanWidget

from feedback.learning.planner import TaskPlan, plan_for
from routing import admin as routing_admin
from routing.admin.tasks import TaskForm
from routing.config.percentages import format_share
from routing.models import Task

CONFIRMATION = "save_unreachable"


class PlannedTaskForm(TaskForm):
    save_unreachable = forms.BooleanField(
        label="Save it anyway",
        required=False,
        widget=forms.HiddenInput,
        help_text="The router will pay for the best that it can do, and the task's status may become unreachable.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "target" in self.fields:
            self.fields["target"].help_text = f"{self.fields['target'].help_text} {self._reachable_range()}"

    @cached_property
    def plan(self) -> TaskPlan | None:
        """Of the task as stored: __init__ reads it before validation changes the instance."""
        return plan_for(self.instance) if self.instance.pk else None

    def clean_target(self) -> float | None:
        target: float | None = self.cleaned_data["target"]
        if target is None or self.plan is None or target <= self.plan.reachable or target == self.initial["target"]:
            return target
        self.fields[CONFIRMATION].widget = UnfoldBooleanWidget()
        if self[CONFIRMATION].data:
            return target
        chance = "may be" if target <= self.plan.reachable_high else "is very likely"
        raise forms.ValidationError(
            f"{format_share(target)} {chance} out of reach: the pool as saved reaches about {self.plan.reachable:.1%}. "
            'Lower it, add a better model, or tick "Save it anyway".'
        )

    def _reachable_range(self) -> str:
        if (plan := self.plan) is None:
            return "The reachable range shows here once audits have verified the task, or it has examples."
        return (
            f"Reachable: from about {plan.floor:.0%}, on the cheapest models, to about {plan.reachable:.0%} "
            f"(95% interval {plan.reachable_low:.0%} to {plan.reachable_high:.0%})."
        )


admin.site.unregister(Task)


@admin.register(Task)
class PlannedTaskAdmin(routing_admin.TaskAdmin):
    form = PlannedTaskForm
    edit_choices = routing_admin.TaskAdmin.edit_choices | {"target": [CONFIRMATION]}
