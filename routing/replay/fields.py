"""The fields of a scored reply: what people call them, and how they write their values."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from routing.config.percentages import parse_share
from routing.prompts.tokens import estimate_tokens
from routing.replay.records import RecordedReply

Row = Mapping[str, Any]

# Of a field's names, the first that the file has is read.
PROMPT_FIELDS = {
    "prompt": ("prompt", "input", "question"),
    **{name: (name,) for name in ("messages", "question", "id", "task", "topic")},
}
REPLY_FIELDS = {
    "score": ("score", "correct", "is_correct", "pass", "passed", "success"),
    "response": ("response", "reply", "output", "completion", "model_response", "model_output"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    **{name: (name,) for name in ("cached_tokens", "cache_write_tokens", "answer", "confidence")},
}
FIELDS = PROMPT_FIELDS | {"model": ("model", "model_name")} | REPLY_FIELDS
VERDICTS = {
    **dict.fromkeys(("1", "true", "yes", "pass", "passed", "correct"), 1.0),
    **dict.fromkeys(("0", "false", "no", "fail", "failed", "incorrect"), 0.0),
}


def column_name(heading: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", heading.lower()))


@lru_cache(maxsize=256)  # Asked for every line of JSON, and lines have the same keys.
def find_fields(headings: Sequence[str]) -> Mapping[str, int]:
    """The position of each field that is among the headings."""
    names = [column_name(heading) for heading in headings]
    found = {field: [name for name in choices if name in names] for field, choices in FIELDS.items()}
    return {field: names.index(present[0]) for field, present in found.items() if present}


def read_outcome(row: Row, decimal_mark: str = ".") -> RecordedReply:
    score, output_tokens = read_score(row.get("score")), read_tokens(row, "output_tokens", decimal_mark)
    if output_tokens is None:
        # A blank response beside a blank count is a row that nobody filled in, not an empty reply.
        if row.get("response") is None or ("output_tokens" in row and not row["response"]):
            raise ValueError("output_tokens: is required, or else the reply's text as response")
        output_tokens = reply_tokens(row["response"])
    return RecordedReply(
        score=score,
        output_tokens=output_tokens,
        input_tokens=read_tokens(row, "input_tokens", decimal_mark),
        answer=None if row.get("answer") == "" else row.get("answer"),
        confidence=read_confidence(row.get("confidence"), decimal_mark),
        cached_tokens=read_tokens(row, "cached_tokens", decimal_mark) or 0,
        cache_write_tokens=read_tokens(row, "cache_write_tokens", decimal_mark) or 0,
    )


def read_confidence(value: Any, decimal_mark: str) -> Any:
    """What is not a number is left for the record's own checks."""
    if not isinstance(value, str):
        return value
    try:
        return float(value.removesuffix("%").replace(decimal_mark, ".")) / (100 if value.endswith("%") else 1)
    except ValueError:
        return value or None


def reply_tokens(reply: object) -> int:
    """An estimate, for text or for a structured reply such as a tool call."""
    return estimate_tokens(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False))


def read_score(value: Any) -> Any:
    """What is not text is left for the record's own checks."""
    if value is None or value == "":
        raise ValueError("score: is empty")
    if not isinstance(value, str):
        return value
    if (verdict := VERDICTS.get(value.strip().lower())) is not None:
        return verdict
    try:
        return parse_share(value)
    except ValueError:
        wanted = "from 0 to 1, a percentage, true or false, pass or fail"
        raise ValueError(f'score: should be {wanted}, not "{value:.60}"') from None


def read_tokens(row: Row, column: str, decimal_mark: str = ".") -> Any:
    """A count, or None. What is not text is left for the record's own checks."""
    if not isinstance(row.get(column), str):
        return row.get(column)
    if not row[column]:
        return None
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
