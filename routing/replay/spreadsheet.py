"""A trace as a spreadsheet saves it: a row per prompt and model."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import ValidationError

from routing.config.input_files import InputError, problems_of
from routing.config.percentages import parse_share
from routing.replay.records import RecordedReply, TraceLine, folded

REQUIRED = ("prompt", "model", "score", "output_tokens")
OPTIONAL = ("id", "task", "topic", "input_tokens")
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_CELL_CHARS = 2**30  # The csv module's default is shorter than real prompts.
VERDICTS = {"true": 1.0, "yes": 1.0, "pass": 1.0, "false": 0.0, "no": 0.0, "fail": 0.0}


def read_spreadsheet(lines: Sequence[str]) -> list[TraceLine]:
    """Rows that share an id (or, without ids, a prompt) become one record."""
    start, separator, columns = _find_header(lines)
    records: dict[tuple[str, str], TraceLine] = {}
    problems = []
    for number, cells in _rows(lines, start, separator):
        row = dict.fromkeys(REQUIRED + OPTIONAL, "") | dict(zip(columns, cells, strict=False))
        if not any(cells) or _column_name(row["score"]) == "score":  # Joined exports repeat the header.
            continue
        try:
            if any(cells[len(columns) :]):
                raise ValueError(f'more cells than the header has; quote any text that holds "{separator}"')
            _add_row(records, row, number, decimal_mark="," if separator == ";" else ".")
        except ValidationError as error:
            problems += [f"line {number}: {problem}" for problem in problems_of(error)]
        except ValueError as error:
            problems.append(f"line {number}: {error}")
    if problems:
        raise InputError(*problems)
    return list(records.values())


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its column names."""
    csv.field_size_limit(MAX_CELL_CHARS)
    candidates = [
        (number, separator, [_column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])])
        for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1)
        for separator in SEPARATORS
    ]
    number, separator, columns = max(candidates, key=lambda c: len({*REQUIRED} & {*c[2]}), default=(1, ",", []))
    if missing := [name for name in REQUIRED if name not in columns]:
        raise InputError(f"line {number}: the header needs {', '.join(REQUIRED)}, and lacks {', '.join(missing)}")
    if doubled := [name for name in REQUIRED + OPTIONAL if columns.count(name) > 1]:
        raise InputError(f"line {number}: the header has two columns named {doubled[0]}")
    return number, separator, columns


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def _rows(lines: Sequence[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row after the header, with the line that it starts on."""
    reader = csv.reader(islice(lines, start, None), delimiter=separator, skipinitialspace=True)
    number = start + 1
    for cells in reader:
        yield number, [cell.strip() for cell in cells]
        number = start + reader.line_num + 1


def _add_row(records: dict[tuple[str, str], TraceLine], row: dict[str, str], number: int, *, decimal_mark: str) -> None:
    key = (folded(row["task"]), row["id"] or row["prompt"])
    needed = [name for name in REQUIRED if name != "prompt" or key not in records]
    if empty := [name for name in needed if not row[name]]:
        raise ValueError(f"{', '.join(empty)}: is empty")
    outcome = RecordedReply(score=_score(row["score"]), output_tokens=_tokens(row, "output_tokens", decimal_mark))
    input_tokens = _tokens(row, "input_tokens", decimal_mark) if row["input_tokens"] else None
    if key not in records:
        labels = {name: row[name] or None for name in ("id", "task", "topic")}
        records[key] = TraceLine(line=number, prompt=row["prompt"], input_tokens=input_tokens, outcomes={}, **labels)
    record = records[key]
    if row["prompt"] not in ("", record.prompt):
        raise ValueError(f'the id "{record.id}" has another prompt on line {record.line}; give each prompt one id')
    if row["model"] in record.outcomes:
        raise ValueError(f'a second row for "{row["model"]}" and the prompt of line {record.line}; give it its own id')
    record.outcomes[row["model"]] = outcome


def _score(cell: str) -> float:
    if cell.lower() in VERDICTS:
        return VERDICTS[cell.lower()]
    try:
        return 1.0 if cell == "1" else parse_share(cell)
    except ValueError:
        raise ValueError(f'score: should be from 0 to 1, a percentage, true or false, not "{cell:.60}"') from None


def _tokens(row: dict[str, str], column: str, decimal_mark: str) -> float:
    if row[column].isdecimal():
        return float(row[column])
    cell = re.sub(r"[\s'’]", "", row[column])
    group_mark = "." if decimal_mark == "," else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}[{decimal_mark}]\d{{3}}", cell):
        raise ValueError(f'{column}: "{cell}" could be a decimal or thousands; write a whole number without a mark')
    if re.fullmatch(rf"[1-9]\d{{0,2}}([{group_mark}]\d{{3}})+([{decimal_mark}]\d*)?", cell):
        cell = cell.replace(group_mark, "")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f'{column}: should be a number, not "{row[column]:.60}"') from None
