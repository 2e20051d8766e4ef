"""A spreadsheet with a row for each prompt and columns for each model."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from routing.replay.bad_lines import causes_of
from routing.replay.fields import FIELDS, REPLY_FIELDS, column_name, read_outcome
from routing.replay.model_names import spelling
from routing.replay.records import RecordedReply

ModelColumns = Mapping[str, Mapping[str, int]]  # By model and field, a column's position.

_FIELD_OF = {name: field for field, names in REPLY_FIELDS.items() for name in names}
_NAMES = "|".join(name.replace("_", "[ _-]") for name in sorted(_FIELD_OF, key=len, reverse=True))
_JOINT = r"[\s_.:/|(-]+"
_MODEL_FIRST = re.compile(rf"(?P<model>.+?){_JOINT}(?P<field>{_NAMES})\)?", re.IGNORECASE | re.ASCII)
_FIELD_FIRST = re.compile(rf"(?P<field>{_NAMES}){_JOINT}(?P<model>.+?)\)?", re.IGNORECASE | re.ASCII)
_SHARED = {name for names in FIELDS.values() for name in names}
MAX_HEADING_CHARS = 200  # Anything longer is a cell of text, and slow to match.


def find_model_columns(headings: Sequence[str]) -> ModelColumns:
    """A model has a score, under "small" or "small_score", and "small_response" or "small_output_tokens"."""
    names: dict[str, str] = {}
    columns: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, written in enumerate(headings):
        heading = " ".join(written.split())
        if 0 < len(heading) <= MAX_HEADING_CHARS and column_name(heading) not in _SHARED:
            found = _MODEL_FIRST.fullmatch(heading) or _FIELD_FIRST.fullmatch(heading)
            model, field = (found["model"], _FIELD_OF[column_name(found["field"])]) if found else (heading, "bare")
            columns[names.setdefault(spelling(model), model)][field].append(position)
    models = {model: fields for model, fields in columns.items() if _name_bare_column(fields)}
    for model, fields in models.items():
        if doubled := [field for field, positions in fields.items() if len(positions) > 1]:
            raise ValueError(f'the header has two columns for the {doubled[0]} of "{model}"')
    return {model: {field: at for field, (at,) in fields.items()} for model, fields in models.items()}


def _name_bare_column(fields: dict[str, list[int]]) -> bool:
    """The column under the name alone is the score, or beside a score the reply. Returns whether both are there."""
    if bare := fields.pop("bare", None):
        fields.setdefault("response" if "score" in fields else "score", bare)
    return "score" in fields and ("response" in fields or "output_tokens" in fields)


def read_model_cells(cells: Sequence[str], columns: ModelColumns, decimal_mark: str) -> dict[str, RecordedReply]:
    """A model whose score is blank has no outcome."""
    outcomes = {}
    for model, fields in columns.items():
        if cells[fields["score"]]:
            try:
                outcomes[model] = read_outcome({field: cells[at] for field, at in fields.items()}, decimal_mark)
            except ValueError as error:
                raise ValueError(f"{model}: {causes_of(error)[0]}") from None
    return outcomes
