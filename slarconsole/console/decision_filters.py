"""The filters of the decision list, read from its address."""

from typing import Any

from django import forms

from feedback.reporting.decision_search import FEEDBACK_FILTERS, Search, read_tags
from routing.models import LanguageModel, Task
from routing.models.links import MAX_ID_CHARS
from slarconsole.console.ranges import PeriodForm


class TagsField(forms.Field):
    """A parameter that may be repeated. The page draws its inputs."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[tuple[str, str]]:
        try:
            return read_tags([text for text in value or () if text])
        except ValueError as error:
            raise forms.ValidationError(f"{str(error)[:1].upper()}{str(error)[1:]}.") from None

    def prepare_value(self, value: Any) -> list[str]:
        return [each if isinstance(each, str) else "=".join(each) for each in value or () if each]


class FilterForm(PeriodForm):
    q = forms.CharField(label="Id or reference", max_length=MAX_ID_CHARS, required=False)
    reference = forms.CharField(max_length=MAX_ID_CHARS, strip=False, required=False)
    task = forms.ModelChoiceField(Task.objects.all(), to_field_name="slug", empty_label="All", required=False)
    model = forms.ModelChoiceField(LanguageModel.objects.all(), to_field_name="name", empty_label="All", required=False)
    feedback = forms.ChoiceField(
        choices=[("", "Any"), *((name, label) for name, (label, _) in FEEDBACK_FILTERS.items())], required=False
    )
    user = forms.CharField(max_length=MAX_ID_CHARS, strip=False, required=False)
    conversation = forms.CharField(max_length=MAX_ID_CHARS, strip=False, required=False)
    tag = TagsField(required=False)
    before = forms.UUIDField(required=False)

    @property
    def tag_inputs(self) -> list[str]:
        return [*self["tag"].value(), ""]

    def search(self) -> Search:
        chosen = self.cleaned_data
        return Search(
            task_ids=[chosen["task"].pk] if chosen["task"] else list(Task.objects.values_list("pk", flat=True)),
            name=chosen["q"] or chosen["reference"],
            tags=chosen["tag"],
            model_id=chosen["model"] and chosen["model"].pk,
            **{name: chosen[name] for name in ("user", "conversation", "feedback", "start", "end")},
        )
