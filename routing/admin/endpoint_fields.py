"""A model's endpoints as groups of form fields: one for each that is stored, and an empty one."""

from collections.abc import Mapping
from typing import Any

from django import forms
from unfold import widgets

from routing.admin.base import CheckedForm
from routing.config.endpoints import MAX_ENDPOINTS, MAX_URL_CHARS, place_of
from routing.models import LanguageModel
from routing.models.language_model import stated
from routing.upstream.protocols import PROTOCOLS

KEYS = ("base_url", "api_key_env", "max_concurrency", "headers", "query", "upstream_model", "protocols")


class PairsField(forms.CharField):
    """A table, written one `name: value` a line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=widgets.UnfoldAdminTextareaWidget({"rows": 2}), **options)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(f"{name}: {each}" for name, each in value.items()) if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        pairs = [line.partition(":") for line in (value or "").splitlines() if line.strip()]
        if not all(name.strip() and colon for name, colon, _ in pairs):
            raise forms.ValidationError("Write one on each line: its name, a colon, and its value.")
        return {name.strip(): each.strip() for name, _, each in pairs}

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.prepare_value(initial or {}).split() != (data or "").split())


class NamesField(forms.CharField):
    """A list, written with commas."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return (value or "").replace(",", " ").split()


def text_field(label: str, help_text: str, chars: int, kind: type[forms.CharField] = forms.CharField) -> forms.Field:
    widget = widgets.UnfoldAdminTextInputWidget
    return kind(label=label, help_text=help_text, max_length=chars, required=False, widget=widget)


def protocols_field(help_text: str) -> forms.Field:
    choices, widget = (
        [(name, f"{name}: /v1{each.path}") for name, each in PROTOCOLS.items()],
        widgets.UnfoldAdminCheckboxSelectMultipleWidget,
    )
    return forms.MultipleChoiceField(
        label="Protocols", help_text=help_text, choices=choices, required=False, widget=widget
    )


def _fields() -> dict[str, forms.Field]:
    return {
        "base_url": text_field("Base URL", "It usually ends in /v1. Clear it to remove the endpoint.", MAX_URL_CHARS),
        "api_key_env": text_field(
            "API key variable", "The environment variable that holds its key. The key itself is never stored.", 100
        ),
        "max_concurrency": forms.IntegerField(
            label="Max concurrency",
            help_text="Open gateway calls. Empty: no limit.",
            required=False,
            widget=widgets.UnfoldAdminIntegerFieldWidget,
        ),
        "headers": PairsField(label="Headers", help_text="One a line. A secret is named: api-key: ${AZURE_API_KEY}"),
        "query": PairsField(label="Query", help_text="One a line, such as api-version: 2025-04-01-preview"),
        "upstream_model": text_field("Its name for the model", "Empty: the upstream model.", 200),
        "protocols": protocols_field("None ticked: the model's."),
    }


def field_name(key: str, at: int) -> str:
    """The first endpoint's own settings have the names of the file's short form."""
    return key if at == 0 and key not in ("upstream_model", "protocols") else f"endpoint_{at + 1}_{key}"


def group_count(model: LanguageModel | None) -> int:
    return min(max(len(model.endpoints) if model else 0, 1) + 1, MAX_ENDPOINTS)


def endpoint_fields(count: int) -> dict[str, forms.Field]:
    return {field_name(key, at): field for at in range(count) for key, field in _fields().items()}


class EndpointsForm(CheckedForm):
    """A subclass adds `endpoint_fields`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._groups = [at for at in range(MAX_ENDPOINTS) if field_name("base_url", at) in self.fields]
        for field in self.fields.values():
            field.show_hidden_initial = False
            if isinstance(field, forms.JSONField):
                field.widget.attrs["rows"] = 2
        for at, endpoint in enumerate(self.instance.endpoints):
            self.initial.update({field_name(key, at): value for key, value in endpoint.items()})

    def clean(self) -> dict[str, Any]:
        typed = self.cleaned_data
        groups = {at: stated({key: typed.get(field_name(key, at)) for key in KEYS}) for at in self._groups}
        stored = range(len(self.instance.endpoints))
        # One that the page did not have was added while it was open.
        groups |= {at: self.instance.endpoints[at] for at in stored[1:] if field_name("base_url", at) not in self.data}
        removed = [at for at in stored if len(stored) > 1 and "base_url" not in groups.get(at, {})]
        self._groups = [at for at, group in groups.items() if group and at not in removed]
        self.instance.endpoints = [groups[at] for at in self._groups]
        for name in ("parameters", "cache_write_lifetimes"):
            if name in typed and typed[name] is None:
                typed[name] = {}
        return typed

    def placed(self, problems: Mapping[str, str]) -> dict[str, str]:
        """Each under the field that it is about."""
        groups = list(enumerate(self._groups))
        names = {place_of(key, kept, len(groups)): field_name(key, at) for kept, at in groups for key in KEYS}
        return {names.get(place, place): problem for place, problem in problems.items()}
