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
    protocol: str | None = None  # The one that its endpoint must speak.
    # What it names that works only where it was made.
    previous_response: str | None = None
    stored_conversation: str | None = None
    stored_items: Sequence[str] = ()
    files: Sequence[str] = ()
    signature: str | None = None  # Of its latest signed or encrypted reasoning.
    account: str | None = None  # The only one that has what it names, where that is known.
    reference: str | None = None
    conversation: str | None = None
    user: str | None = None
    tags: Mapping[str, str] | None = None
    allow: Sequence[str] | None = None
    retried: bool = False  # An SDK says that it is trying again.
    params: Mapping[str, str] = field(default_factory=dict)  # The caller's names for "allow" and "input", for errors.

    @property
    def held_by_provider(self) -> bool:
        """Some of its conversation is, and is missing from `messages`."""
        return bool(self.previous_response or self.stored_conversation or self.stored_items)

    @property
    def is_bound(self) -> bool:
        return bool(self.held_by_provider or self.files or self.signature)
