"""A model's own say in what is sent to it: its `parameters` and `drop_parameters`."""

from collections.abc import Mapping
from typing import Any

from routing.models import LanguageModel
from routing.upstream.protocols import PROTOCOLS


def with_parameters(body: Mapping[str, Any], model: LanguageModel, protocol: str) -> dict[str, Any]:
    request = dict(body)
    for path in model.drop_parameters:
        request = _without(request, *path.split("."))
    if model.parameters:
        shared = {name: value for name, value in model.parameters.items() if name not in PROTOCOLS}
        request = _merged(_merged(request, shared), model.parameters.get(protocol, {}))
    return request


def _without(table: Any, name: str, *below: str) -> Any:
    if not isinstance(table, dict) or name not in table:
        return table
    if below:
        return table | {name: _without(table[name], *below)}
    return {key: value for key, value in table.items() if key != name}


def _merged(given: Any, ours: Any) -> Any:
    if not (isinstance(given, dict) and isinstance(ours, dict)):
        return ours
    return given | {name: _merged(given.get(name), value) for name, value in ours.items()}
