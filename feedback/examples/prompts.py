"""Reads a file of prompts: text with one a line, a table with a column of them, or JSON."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from feedback.examples.files import MAX_FILE_MB, check_size, digest_of
from routing.config.input_files import InputError, open_text
from routing.prompts.request import RouterRequest
from routing.replay.fields import column_name
from routing.replay.spreadsheet import MAX_CELL_CHARS, MAX_TITLE_LINES, SEPARATORS
from routing.upstream.protocols import CHAT

MAX_PROMPTS = 10_000
NAMES = ("messages", "prompt", "prompts", "question", "questions", "input", "query")  # The first that is there counts.
MAX_NAME_WORDS = 3  # A line with a longer cell is a sentence, and no header.

Entry = tuple[str, Any]  # Where it stands in the file, and a prompt or an object that holds one.


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, Any]]  # In the format of Chat Completions.

    @cached_property
    def request(self) -> RouterRequest:
        return CHAT.read({"messages": self.messages})

    @cached_property
    def digest(self) -> str:
        return digest_of(self.request.messages)


def read_prompts(path: str | Path, *, limit_mb: int = MAX_FILE_MB) -> list[Prompt]:
    """Each distinct prompt once, in the file's order. Raises InputError."""
    check_size(path, limit_mb)
    with open_text(path) as text:
        lines = text.readlines()
    prompts: dict[str, Prompt] = {}
    problems = []
    try:
        for place, entry in _entries(lines, Path(Path(path).name.lower().removesuffix(".gz")).suffix):
            try:
                prompt = _prompt(entry)
            except ValueError as error:
                problems.append(f"{place}: {error}")
                continue
            prompts.setdefault(prompt.digest, prompt)
            if len(prompts) > MAX_PROMPTS:
                raise InputError(f"holds more than {MAX_PROMPTS:,} prompts; a few hundred are enough")
    except InputError as error:
        problems += error.problems
    if problems or not prompts:
        raise InputError(*(f"{path}: {problem}" for problem in problems or ["holds no prompts"]))
    return list(prompts.values())


def _entries(lines: Sequence[str], suffix: str) -> Iterator[Entry]:
    first = next((line.strip() for line in lines if line.strip()), "")
    if any("\0" in line for line in lines):
        raise InputError("not UTF-8 text; save it as UTF-8")
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\{\s*"|\[\s*($|[{"])', first):
        return _json_entries(lines, is_array=first.startswith("["))
    is_table = suffix in (".csv", ".tsv")
    if header := _find_header(lines[:MAX_TITLE_LINES] if is_table else lines[:1]):
        return _rows(lines, *header)
    if is_table and first:
        raise InputError('no column is named "prompt" or "question"; for one prompt a line, name the file .txt')
    return ((f"line {number}", line.strip()) for number, line in enumerate(lines, start=1) if line.strip())


def _json_entries(lines: Sequence[str], *, is_array: bool) -> Iterator[Entry]:
    if is_array:
        yield from ((f"item {number}", item) for number, item in enumerate(_parsed("".join(lines), 1), start=1))
    else:
        yield from (
            (f"line {at}", _parsed(line.rstrip(), at)) for at, line in enumerate(lines, start=1) if line.strip()
        )


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}"
        raise InputError(f"{place}: not one JSON object a line ({error.msg}, column {error.colno})") from None
    except RecursionError, ValueError:
        raise InputError(f"line {first_line}: nested too deeply, or holds too long a number") from None


def _find_header(lines: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The header's line number, its separator and its column names."""
    csv.field_size_limit(MAX_CELL_CHARS)
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            columns = [column_name(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
            is_sentence = len(lines) == 1 and any(len(name.split("_")) > MAX_NAME_WORDS for name in columns)
            if set(columns) & set(NAMES) and not is_sentence:
                return number, separator, columns
    return None


def _rows(lines: Sequence[str], start: int, separator: str, columns: list[str]) -> Iterator[Entry]:
    # Strict, or a stray quote would swallow the rows after it unnoticed.
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for row in reader:
            # A single column is often typed without quotes around its commas.
            cells = (
                [lines[number - 1].strip()] if len(columns) == 1 and any(row[1:]) else [cell.strip() for cell in row]
            )
            if any(cells[len(columns) :]):
                raise csv.Error
            if any(cells) and list(map(column_name, cells)) != columns:  # Joined exports repeat the header.
                yield f"line {number}", dict(zip(columns, cells, strict=False))
            number = start + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'line {number}: quote any cell that holds {separator!r} or ", and double each " inside it'
        ) from None


def _prompt(entry: Any) -> Prompt:
    fields = {column_name(key): value for key, value in entry.items()} if isinstance(entry, dict) else {"prompt": entry}
    name = next((name for name in NAMES if fields.get(name)), "")
    asked = fields.get(name)
    if name == "messages" and isinstance(asked, str):  # A table's cell.
        asked = _parsed(asked, 1) if asked.startswith("[") else None
    if isinstance(asked, str) and asked.strip():
        asked = [{"role": "user", "content": asked}]
    if not (isinstance(asked, list) and all(isinstance(message, dict) and "role" in message for message in asked)):
        raise ValueError('needs a "prompt" of text, or "messages" that each have a role and content')
    while asked and asked[-1]["role"] == "assistant":  # A log or a training file ends with the old reply.
        asked = asked[:-1]
    if not asked:
        raise ValueError("has no message to answer")
    system = fields.get("system") or fields.get("system_prompt")
    return Prompt([{"role": "system", "content": system}, *asked] if isinstance(system, str) and system else asked)
