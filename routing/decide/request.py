"""What the router needs to know of a request, whichever interface it came through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, kw_only=True)
class RouterRequest:
    text: str
    messages: Sequence[Mapping[str, Any]] = ()
    input_tokens: int
    max_output_tokens: int = 0
    needs: Sequence[str] = ()  # Names of LanguageModel's abilities.
    many_choices: bool = False
    reference: str | None = None
    conversation: str | None = None
    user: str | None = None
    allow: Sequence[str] | None = None
    retried: bool = False  # An SDK says that it is trying again.
    params: Mapping[str, str] = field(default_factory=dict)  # The caller's names for "allow" and "input", for errors.
