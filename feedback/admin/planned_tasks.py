"""Adds the planner's reachable range to the task form, which routing cannot do: it knows nothing of feedback."""

from typing import Any

from django import forms
from django.contrib import admin
from unfold.widgets import UnfoldBooleanWidget

from feedback.learning.planner import plan_for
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

    def clean(self) -> None:
        super().clean()
        target, pool = self.cleaned_data.get("target"), self.cleaned_data.get("models")
        if not (self.instance.pk and target and pool and {"target", "models"} & {*self.changed_data}):
            return
        if (plan := plan_for(self.instance, pool)) is None or target <= plan.reachable:
            return
        if "target" not in self.changed_data and {*pool} >= {*self.initial["models"]}:
            return  # It was out of reach before, and another model can only help.
        self.fields[CONFIRMATION].widget = UnfoldBooleanWidget()
        if not self.cleaned_data.get(CONFIRMATION):
            chance = "may be" if target <= plan.reachable_high else "is very likely"
            self.add_error(
                "target",
                f"{format_share(target)} {chance} out of reach: the pool chosen here reaches about "
                f'{plan.reachable:.1%}. Lower it, add a better model, or tick "Save it anyway".',
            )

    def _reachable_range(self) -> str:
        if not self.instance.pk or (plan := plan_for(self.instance)) is None:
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
