from collections.abc import Callable, Mapping
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.shortcuts import redirect
from unfold.decorators import display
from unfold.widgets import (
    UnfoldAdminCheckboxSelectMultipleWidget,
    UnfoldAdminNullBooleanSelectWidget,
    UnfoldAdminTextInputWidget,
    UnfoldBooleanWidget,
)

from routing.admin.base import SHARES, CheckedForm, RecordedAdmin, names, sentence
from routing.config.percentages import format_promise, format_share, parse_drop, parse_share, parse_target
from routing.config.schema import default_safe_model
from routing.config.validation import ROLES, task_problems
from routing.models import LanguageModel, Task

LEAST_TARGET = 0.01  # One that low was meant for the field above it.
FIRST_DROP = 0.02  # What the form for a new task suggests.
PARSERS = {"target": parse_target, "max_drop": parse_drop}
TRIALS = [("unknown", "On while the rollout is above 0"), ("true", "On"), ("false", "Off")]


class ShareField(forms.Field):
    """Shows 0.75 as 75%, and reads either."""

    widget = UnfoldAdminTextInputWidget

    def __init__(self, parse: Callable[[object], float], **options: Any) -> None:
        super().__init__(**options)
        self.parse = parse

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, float):
            return value
        try:
            self.parse(format_share(value))
        except ValueError:  # A file may have set what would be refused as a percentage, such as a target of 0.01.
            return repr(value)
        return format_share(value)

    def to_python(self, value: Any) -> float | None:
        try:
            return None if value in self.empty_values else self.parse(value)
        except ValueError as error:
            raise forms.ValidationError(sentence(str(error))) from error


class TrialsWidget(UnfoldAdminNullBooleanSelectWidget):
    def __init__(self) -> None:
        super().__init__()
        self.choices = TRIALS


class PoolField(forms.ModelMultipleChoiceField[LanguageModel]):
    widget = UnfoldAdminCheckboxSelectMultipleWidget
    default_error_messages = {"required": "The pool needs at least one model."}

    def label_from_instance(self, model: LanguageModel) -> str:
        state = "" if model.available else ", retired" if model.retired else ", switched off"
        return f"{model} (${model.input_usd_per_mtok:g} in, ${model.output_usd_per_mtok:g} out{state})"


class TaskForm(CheckedForm):
    judge_afresh = forms.BooleanField(
        label="Start the judge's record afresh",
        required=False,
        widget=UnfoldBooleanWidget,
        help_text="Only if its past verdicts were wrong: they stop counting. Until new ones verify the task again, "
        "its traffic may go to the safe model. Without this, a new judge or rubric leaves past verdicts as they are.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        task = self.instance
        if not task.pk and not self.initial.get("target") and not self.initial.get("max_drop"):
            self.initial["max_drop"] = FIRST_DROP
        # A retired model is offered only where this task still names it, so that saving never drops it unseen.
        named = (
            [*task.models.values_list("pk", flat=True), task.judge_model_id, task.verifier_model_id] if task.pk else []
        )
        offered = LanguageModel.objects.filter(Q(retired=False) | Q(pk__in=named))
        for name, field in self.fields.items():
            if isinstance(field, forms.ModelChoiceField):
                field.queryset = offered
                field.empty_label = {"models": None, "safe_model": "The dearest of the pool"}.get(name, "None")
                field.required = name == "models"

    def clean_target(self) -> float | None:
        target: float | None = self.cleaned_data["target"]
        if target and target <= LEAST_TARGET and "target" in self.changed_data:
            raise forms.ValidationError(
                f"A target of {format_share(target)} lets nearly every answer fail. Write one such as 75%, or give "
                "this as the largest drop."
            )
        return target

    def clean_judge_rubric(self) -> str:
        # A browser changes line endings, which is no edit.
        typed: str = self.cleaned_data["judge_rubric"].replace("\r\n", "\n")
        stored: str = self.instance.judge_rubric
        return stored if typed.split() == stored.split() else typed

    def clean(self) -> None:
        super().clean()
        if self.cleaned_data.get("target") and not self.instance.pk and "max_drop" not in self.changed_data:
            self.cleaned_data["max_drop"] = None  # A typed target replaces the suggestion.
        if self.cleaned_data.get("judge_afresh"):
            self.instance.start_judge_afresh()
        pool = {model.name: model for model in self.cleaned_data.get("models", ())}
        if self.cleaned_data.get("safe_model") is None and pool:
            self.cleaned_data["safe_model"] = pool[default_safe_model(pool)]

    def problems(self) -> Mapping[str, str]:
        return task_problems(self.instance, self.cleaned_data["models"])


@admin.register(Task)
class TaskAdmin(RecordedAdmin):
    form = TaskForm
    fixed_once_saved = ("slug",)
    list_display = ["slug", "state", "target_share", "rollout_share", "safe_model", "pool"]
    list_filter = ["retired"]
    search_fields = ["slug"]
    ordering = ["retired", "slug"]
    actions = ["retire"]
    history_notes = {"first_counted_revision": "The judge's record was started afresh"}
    edit_choices = {"judge_rubric": ["judge_afresh"]}  # What only an edit offers, by the field that it follows.
    fieldsets = [
        (None, {"fields": ["slug", "max_drop", "target", "window_days"]}),
        ("Routing", {"fields": ["models", "safe_model", "rollout", "pinned_model"]}),
        ("Cascade", {"fields": ["cascade", "cascade_streams", "verifier_model"]}),
        ("Spend", {"fields": ["monthly_budget_usd", "report_tag"]}),
        ("Evidence", {"fields": ["audit_rate", "feedback_wait_s", "ratings_are_random"]}),
        ("Judge", {"fields": ["judge_model", "judge_rubric", "judge_daily_cap_usd", "trials", "answer_pattern"]}),
        ("Prompt and response text", {"fields": ["store_text", "text_days"]}),
        ("Retirement", {"fields": ["retired"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related(*ROLES).prefetch_related("models")

    def get_fieldsets(self, request: HttpRequest, obj: Task | None = None) -> Any:
        if obj is None or not self.has_change_permission(request, obj):
            return self.fieldsets
        fieldsets: Any = self.fieldsets
        return [
            (title, {"fields": [each for name in part["fields"] for each in (name, *self.edit_choices.get(name, ()))]})
            for title, part in fieldsets
        ]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        texts = {"label": db_field.verbose_name.capitalize(), "help_text": db_field.help_text}
        if db_field.name in SHARES:
            parse = PARSERS.get(db_field.name, parse_share)
            field = ShareField(parse, initial=db_field.get_default(), required=not db_field.blank, **texts)
            field.widget.attrs["placeholder"] = "2% or 0.02" if db_field.name == "max_drop" else "75% or 0.75"
            return field
        if db_field.name == "trials":
            return forms.NullBooleanField(widget=TrialsWidget, required=False, **texts)
        if db_field.name == "answer_pattern":
            kwargs["strip"] = False  # A space at either end is part of the pattern.
        if db_field.name == "models":
            return PoolField(LanguageModel.objects.all(), **texts | {"help_text": "Prices are per million tokens."})
        if db_field.name in ROLES:  # Without the admin's add and edit buttons.
            return self.formfield_for_foreignkey(db_field, request, **kwargs)
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def response_post_save_change(self, request: HttpRequest, obj: Task) -> HttpResponseRedirect:
        return redirect("task", obj.slug)

    response_post_save_add = response_post_save_change

    @display(description="State", label={"Routing": "success", "Pinned": "warning", "Watching": "info"})
    def state(self, task: Task) -> str:
        if task.retired:
            return "Retired"
        if task.pinned_model_id:
            return "Pinned" if task.pin_in_force else "Pin not in force"
        return "Routing" if task.rollout else "Watching"

    @admin.display(description="Target", ordering="target")
    def target_share(self, task: Task) -> str:
        return format_promise(task.target, task.max_drop)

    @admin.display(description="Rollout", ordering="rollout")
    def rollout_share(self, task: Task) -> str:
        return format_share(task.rollout)

    @admin.display(description="Pool")
    def pool(self, task: Task) -> str:
        pool = task.models.all()
        return names(pool) if len(pool) <= 3 else f"{len(pool)} models"

    @admin.action(description="Retire", permissions=["change"])
    def retire(self, request: HttpRequest, rows: QuerySet[Task]) -> None:
        self.edit_each(request, rows, {"retired": True}, done="retired")
