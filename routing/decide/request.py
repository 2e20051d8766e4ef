"""What the router needs to know of a request, whichever interface it came through."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from routing.prompts.messages import Message


@dataclass(slots=True, kw_only=True)
class RouterRequest:
    messages: Sequence[Message]
    input_tokens: int
    repeated: float = 0.0  # The share of them that earlier requests began with too.
    question: str | None = None  # Where the application names it.
    has_history: bool = True  # False for a bare prompt, which may be any turn of its conversation.
    attachments: Sequence[object] = ()  # Its images, which the messages only name.
    max_output_tokens: int = 0
    needs: Sequence[str] = ()  # Names of LanguageModel's abilities.
    many_choices: bool = False
    reference: str | None = None
    conversation: str | None = None
    user: str | None = None
    tags: Mapping[str, str] | None = None
    allow: Sequence[str] | None = None
    retried: bool = False  # An SDK says that it is trying again.
    params: Mapping[str, str] = field(default_factory=dict)  # The caller's names for "allow" and "input", for errors.
