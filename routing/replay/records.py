"""One recorded prompt with every model's outcome, and the JSON Lines form of it."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from routing.config.input_files import InputError, problems_of
from routing.prompts.chat import read_messages
from routing.prompts.messages import Message

MAX_TOKENS = 100_000_000  # Far above any context on sale; keeps sums of cost finite.

Score = Annotated[float, Field(ge=0, le=1)]
Tokens = Annotated[float, Field(ge=0, le=MAX_TOKENS)]


@dataclass(slots=True)  # A long trace has millions.
class RecordedReply:
    score: Score
    output_tokens: Tokens
    input_tokens: Tokens | None = None  # As this model counted them.
    answer: Any = None  # What is compared between models: replies with the same one share a verdict.
    cached_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0


class TraceLine(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    line: int
    id: str | int | None = None
    task: str | None = None
    topic: str | None = None
    prompt: str | None = None
    messages: Annotated[list[dict[str, Any]], Field(min_length=1)] | None = None
    question: str | None = None
    input_tokens: Tokens | None = None
    outcomes: dict[str, RecordedReply]

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if self.prompt is None and self.messages is None:
            raise ValueError("prompt: is required, or else messages")
        return self

    @cached_property
    def conversation(self) -> list[Message]:
        return read_messages(self.messages) if self.messages else [Message("user", self.prompt or "")]


def folded(name: str) -> str:
    """A task's or a model's name without what differs when people type it again."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")


def read_json_lines(lines: Iterable[str]) -> Iterator[TraceLine]:
    """Raises InputError at the end, with every bad line."""
    problems = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        if line.strip() == "[" or line.startswith("[{"):
            raise InputError(f"line {number}: starts a JSON array; write one object a line, as jq -c '.[]' does")
        try:
            values = json.loads(line)
            if isinstance(values, dict):
                yield TraceLine.model_validate(values | {"line": number})
            else:
                problems.append(f"line {number}: should be one JSON object")
        except ValidationError as error:
            problems += [f"line {number}: {problem}" for problem in problems_of(error)]
        except json.JSONDecodeError as error:
            problems.append(f"line {number}: not one JSON object a line ({error.msg}, column {error.colno})")
        except (RecursionError, ValueError):
            problems.append(f"line {number}: nested too deeply, or holds too long a number")
    if problems:
        raise InputError(*problems)
