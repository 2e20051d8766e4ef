"""One recorded prompt with every model's outcome, whatever the form of its file."""

import unicodedata
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.dataclasses import dataclass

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
    confidence: Score | None = None  # The model's own probability of its answer.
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
    unscored_models: tuple[str, ...] = ()  # They were asked, and the call or its grading failed.
    model_labelled_by: str | None = None  # The judge that gave its scores.
    provider_ids: dict[str, str] | None = None  # By label, where the outcomes are under labels.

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
