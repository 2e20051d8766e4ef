"""Results as a spreadsheet saves them: a row for each reply, or a row for each prompt."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from routing.config.input_files import InputError
from routing.replay.bad_lines import BadLines
from routing.replay.fields import column_name, find_fields, read_tokens
from routing.replay.model_columns import ModelColumns, find_model_columns, read_model_cells
from routing.replay.records import TraceLine
from routing.replay.refused_files import refuse_promptfoo_csv
from routing.replay.replies import join_replies, prompt_fields, read_reply

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_CELL_CHARS = 2**30  # The csv module's default is shorter than real prompts.
SUMMARIES = ("total", "sum", "average", "mean")
LAYOUTS = (
    "the header needs prompt, model, score, and response or output_tokens; "
    "or prompt and, for each model, NAME with its scores and NAME_response or NAME_output_tokens"
)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    headings: tuple[str, ...]

    @cached_property
    def fields(self) -> Mapping[str, int]:
        # A cell holds no list of messages, and a "question" beside the prompt is often its number.
        return {field: at for field, at in find_fields(self.headings).items() if field not in ("messages", "question")}

    @cached_property
    def lacking(self) -> list[str]:
        """What a row for each reply would need besides."""
        lacking = [field for field in ("prompt", "model", "score") if field not in self.fields]
        return lacking if self.fields.keys() & {"response", "output_tokens"} else [*lacking, "response"]

    @cached_property
    def models(self) -> ModelColumns:
        """Empty unless a row is a prompt."""
        if "model" in self.fields or "prompt" not in self.fields:
            return {}
        try:
            return find_model_columns(self.headings)
        except ValueError as error:
            raise InputError(f"line {self.line}: {error}") from None

    @property
    def is_usable(self) -> bool:
        return not self.lacking or bool(self.models)

    @property
    def decimal_mark(self) -> str:
        return "," if self.separator == ";" else "."


def read_spreadsheet(lines: Sequence[str]) -> list[TraceLine]:
    header, bad = _find_header(lines), BadLines()
    records, replies = [], []
    for number, cells in _rows(lines, header, bad):
        row = {field: cells[at] for field, at in header.fields.items()}
        try:
            if header.models:
                outcomes = read_model_cells(cells, header.models, header.decimal_mark)
                sent = read_tokens(row, "input_tokens", header.decimal_mark)
                records.append(TraceLine(line=number, input_tokens=sent, outcomes=outcomes, **prompt_fields(row)))
            else:
                replies.append(read_reply(row, number, header.decimal_mark))
        except ValueError as error:
            bad.add(number, error)
    if records and column_name(records[-1].prompt or "") in SUMMARIES:
        bad.add(records[-1].line, f'"{records[-1].prompt}" looks like a summary of the rows above; remove it')
    records += join_replies(replies, bad)
    bad.raise_if_any()
    return records


def _find_header(lines: Sequence[str]) -> Header:
    csv.field_size_limit(MAX_CELL_CHARS)
    candidates = [
        Header(number, separator, tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True), ())))
        for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1)
        for separator in SEPARATORS
    ]
    header = next((candidate for candidate in candidates if candidate.is_usable), None)
    if header is None:
        refuse_promptfoo_csv(next(csv.reader(lines)))
        closest = min(candidates, key=lambda candidate: len(candidate.lacking))
        lacks = f" (it lacks {', '.join(closest.lacking)})" if closest.fields.keys() & {"model", "score"} else ""
        raise InputError(f"line {closest.line}: {LAYOUTS}{lacks}")
    names = [column_name(heading) for heading in header.headings]
    if doubled := [names[at] for at in header.fields.values() if names.count(names[at]) > 1]:
        raise InputError(f"line {header.line}: the header has two columns named {doubled[0]}")
    return header


def _rows(lines: Sequence[str], header: Header, bad: BadLines) -> Iterator[tuple[int, list[str]]]:
    """Each row after the header, as wide as it, with the line that it starts on."""
    reader = csv.reader(islice(lines, header.line, None), delimiter=header.separator, skipinitialspace=True)
    headings = [heading.strip().lower() for heading in header.headings]
    width, number = len(headings), header.line + 1
    for written in reader:
        cells = [cell.strip() for cell in written] + [""] * (width - len(written))
        # Joined exports repeat the header, with its byte order mark.
        is_header = all(cell.lower().lstrip("\ufeff") == name for cell, name in zip(cells, headings, strict=False))
        end = header.line + reader.line_num
        if end > number and not _quotes_close(lines[number - 1 : end], header.separator):
            bad.add(number, 'a cell opens with " and is not closed; quote the whole cell, and double each " inside it')
        elif any(cells[width:]):
            bad.add(number, f'more cells than the header has; quote any text that holds "{header.separator}"')
        elif any(cells) and not is_header:
            yield number, cells
        number = end + 1


def _quotes_close(lines: Sequence[str], separator: str) -> bool:
    """A stray quote would swallow the rows after it unnoticed."""
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True
