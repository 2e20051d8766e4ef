"""A model's reply in a form that belongs to no protocol. Each protocol's module fills it in."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from routing.engine.costs import Tokens
from routing.models.links import MAX_COUNT
from routing.prompts.messages import Message, ToolCall
from routing.prompts.tokens import estimate_tokens
from routing.upstream.failures import Failure, Fault, error_in, failure_from

LIFETIME = re.compile(r"\d+[smhd]")
# The ways to end that mean no failure, in the words of the protocols and of the servers that vary them.
CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
DECLINED = {"content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content"}
PENDING = {"queued", "in_progress"}
TO_BE_CONTINUED = {"pause_turn", "compaction", *PENDING}
ORDINARY = {"", "stop", "stop_sequence", "end_turn", "end", "eos", "eos_token", "complete", "completed"}
GOOD_ENDINGS = {
    "tool_calls",
    "tool_call",
    "function_call",
    "tool_use",
    *ORDINARY,
    *CUT_OFF,
    *DECLINED,
    *TO_BE_CONTINUED,
}


class TokenCounts(NamedTuple):
    tokens: Tokens
    estimated: bool = False
    lifetimes: Mapping[str, int] | None = None  # Parts of its cache writes, such as {"1h": 2000}.


class Reported(NamedTuple):
    """An endpoint's counts as it gave them, unchecked. Cache reads and writes are parts of `input`."""

    input: int | None
    output: int | None
    total: int | None = None
    cached: int | None = None
    written: int | None = None
    lifetimes: Any = None  # Counts under names such as "ephemeral_1h_input_tokens".


def count(fields: Any, name: str) -> int | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return int(value) if isinstance(value, (int, float)) and 0 <= value <= MAX_COUNT else None


def table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _lifetimes(parts: Any, written: int) -> dict[str, int] | None:
    named = ((LIFETIME.search(name), count(parts, name)) for name in table(parts))
    return {found[0]: min(part, written) for found, part in named if found and part} or None


class ModelReply(ABC):
    def __init__(self, request: Mapping[str, Any], reply_id: str = "") -> None:
        """`request` is the body as its client sent it. The client knows the reply by `reply_id`."""
        self.request, self.id = request, reply_id
        self.begun = False  # Real content has come, so in a stream another model can no longer take over.
        self.finished = False
        self.done = False  # Its stream has nothing more to say.
        self.ending = ""  # The endpoint's word for why it ended.
        self._calls: list[ToolCall] = []  # To the client's tools, by the first choice.
        self.free_text_calls = False  # Some of them take text, and not JSON.
        self.signatures: list[str] = []  # Of reasoning that only this model can read back.
        self.stored_as: str | None = None  # The id under which the provider keeps it.
        self.stored_items: list[str] = []  # The ids of its parts, by which a later request can refer to them.
        self.logprobs: list[tuple[str, float]] = []  # Each token, and its log probability.
        self.reported_usage: dict[str, Any] = {}
        self._said: list[str] = []  # By the first choice, to the user.
        self._unsaid: list[str] = []  # Billed all the same: reasoning, and further choices.
        self._arguments: dict[Any, tuple[str, str, list[str]]] = {}  # The streamed tool calls, by their place.
        self._refused = False

    @abstractmethod
    def take_whole(self, reply: Any) -> None:
        """Raises Failure unless it is a reply. Makes it the client's, in place."""

    @abstractmethod
    def take_event(self, event: Any) -> bytes:
        """What the client gets for it, now or later. Raises Failure for an error."""

    @abstractmethod
    def _reported(self, usage: dict[str, Any]) -> Reported: ...

    def closing(self, usage: TokenCounts) -> bytes:
        """What ends the client's stream, after all events."""
        return b""

    def as_events(self, reply: Any) -> list[Any]:
        """A whole reply, from an endpoint that was asked for a stream."""
        self._check(reply)
        raise Failure(Fault.BROKEN, "it does not stream")

    @property
    def content(self) -> str:
        return "".join(self._said)

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        if not self._arguments:
            return self._calls
        streamed = (ToolCall(call_id, name, "".join(pieces)) for call_id, name, pieces in self._arguments.values())
        return [*self._calls, *streamed]

    @property
    def text(self) -> str:
        """With its tool calls, as a judge reads it."""
        return Message("assistant", self.content, self.tool_calls).with_calls

    @property
    def call_id(self) -> str | None:
        """Of its first tool call. Some servers give an empty one."""
        return calls[0].id if (calls := self.tool_calls) else None

    @property
    def cut_off(self) -> bool:
        return self.ending in CUT_OFF

    @property
    def pending(self) -> bool:
        """The provider is still working on it, in the background."""
        return self.ending in PENDING

    @property
    def refused(self) -> bool:
        """The protocol marks it as a refusal, or as filtered."""
        return self._refused or self.ending in DECLINED

    def usage(self, expected: Callable[[], Tokens]) -> TokenCounts:
        """A reported figure stands, zero too. `expected` gives the input where that is missing."""
        sent, written_out, total, cached, written, parts = self._reported(self.reported_usage)
        if sent is not None and total is not None and total - sent >= (written_out or 0):
            written_out = total - sent  # Some count thinking only in the total.
        output = estimate_tokens(self.text + "".join(self._unsaid)) if written_out is None else written_out
        if sent is None:
            return TokenCounts(expected()._replace(output=output), estimated=True)
        cached = min(cached or 0, sent := min(sent, MAX_COUNT))
        written = min(written or 0, sent - cached)
        lifetimes = _lifetimes(parts, written) if parts else None
        return TokenCounts(Tokens(sent, output, cached, written), written_out is None, lifetimes)

    def _check(self, document: Any) -> None:
        if error_in(document):
            raise failure_from(200, document)
        if not isinstance(document, dict):
            raise Failure(Fault.BROKEN, "its reply could not be read")

    def _end(self, ending: Any) -> None:
        self.ending = str(ending or "").lower()
        if "error" in self.ending:
            raise Failure(Fault.BROKEN, f"its reply ended with {self.ending!r:.60}")

    def _take_logprobs(self, tokens: Any) -> None:
        given = ((each.get("token"), each.get("logprob")) for each in objects(tokens))
        self.logprobs += [(str(token or ""), value) for token, value in given if isinstance(value, int | float)]
