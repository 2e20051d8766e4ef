"""Results in JSON: a line for each prompt, a line for each reply, or promptfoo's output."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from routing.config.input_files import InputError
from routing.replay.bad_lines import BadLines, causes_of
from routing.replay.fields import Row, find_fields, read_outcome
from routing.replay.promptfoo import is_result, read_promptfoo, results_in
from routing.replay.records import TraceLine
from routing.replay.refused_files import WANTED, refuse_other_json
from routing.replay.replies import join_replies, read_reply


def is_json(lines: Sequence[str], file_name: str) -> bool:
    first = next((line.strip() for line in lines if line.strip()), "")
    return not first or bool(re.match(r'\{|\[\s*($|[{\["\]])', first)) or ".json" in file_name.lower()


def read_json(lines: Sequence[str]) -> list[TraceLine]:
    number = next((number for number, line in enumerate(lines, start=1) if line.strip()), None)
    if number is None:
        return []
    opening = lines[number - 1].strip()
    is_indented = opening in ("{", "[")
    try:
        first = json.loads("".join(lines) if is_indented else opening)
    except (ValueError, RecursionError) as error:
        if opening == "{":
            raise InputError(f"neither one JSON document nor one object a line ({error})") from None
        first = None  # Reported below, with the other bad lines.
    refuse_other_json(first)
    if (results := results_in(first)) is not None:
        if not is_indented and any(line.strip() for line in lines[number:]):
            raise InputError("holds more after promptfoo's output; give each run a file of its own")
        return read_promptfoo(enumerate(results, start=1), BadLines("result"))
    if opening == "[" or isinstance(first, list):
        raise InputError(f"line {number}: starts a JSON array; write one object a line, as jq -c '.[]' does")
    bad = BadLines()
    if is_result(first):
        return read_promptfoo(_objects(lines, bad), bad)
    if isinstance(first, dict) and "outcomes" not in first and "model" not in _fields(first):
        raise InputError(f"line {number}: has neither model nor outcomes; wanted is {WANTED}")
    if is_indented:
        raise InputError(f"line {number}: an object is spread over lines; write one object a line, as jq -c does")
    return _read_lines(_objects(lines, bad), bad)


def _objects(lines: Iterable[str], bad: BadLines) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            values = json.loads(line)
        except json.JSONDecodeError as error:
            bad.add(number, f"not one JSON object a line ({error.msg}, column {error.colno})")
        except RecursionError, ValueError:
            bad.add(number, "nested too deeply, or holds too long a number")
        else:
            if isinstance(values, dict):
                yield number, values
            else:
                bad.add(number, "should be one JSON object")


def _read_lines(objects: Iterable[tuple[int, dict[str, Any]]], bad: BadLines) -> list[TraceLine]:
    records, replies = [], []
    for number, values in objects:
        try:
            if "outcomes" in values:
                records.append(TraceLine.model_validate(values | {"line": number, "outcomes": _outcomes(values)}))
            else:
                replies.append(read_reply(_fields(values), number))
        except ValueError as error:
            bad.add(number, error)
    records += join_replies(replies, bad)
    bad.raise_if_any()
    return sorted(records, key=lambda record: record.line)


def _fields(values: dict[str, Any]) -> Row:
    cells = list(values.values())
    return {field: cells[at] for field, at in find_fields(tuple(values)).items()}


def _outcomes(values: dict[str, Any]) -> Any:
    """Reads the outcomes with a score in words or without a count. The record checks the rest, which is faster."""
    outcomes = values["outcomes"]
    for model, outcome in outcomes.items() if isinstance(outcomes, dict) else ():
        if not isinstance(outcome, dict):
            continue
        if outcome.get("output_tokens") is None or isinstance(outcome.get("score", ""), str):
            try:
                outcomes[model] = read_outcome(_fields(outcome))
            except ValueError as error:
                raise ValueError(f"outcomes.{model}.{causes_of(error)[0]}") from None
    return outcomes
