"""Follows an answer, whole or chunk by chunk: its text, its usage, and whether it is complete."""

from collections.abc import Callable
from typing import Any, NamedTuple

from routing.engine.costs import Tokens
from routing.models.links import MAX_COUNT
from routing.prompts.chat import read_message
from routing.prompts.messages import Message
from routing.prompts.tokens import estimate_tokens
from routing.upstream.failures import Failure, Fault, error_in, failure_from

REASONING_FIELDS = ("reasoning_content", "reasoning")


class TokenCounts(NamedTuple):
    tokens: Tokens
    estimated: bool = False


def _count(fields: Any, name: str) -> int | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value <= MAX_COUNT else None


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


class ModelReply:
    def __init__(self) -> None:
        self.begun = False  # Real content has come, so another model can no longer take over.
        self.call_id: str | None = None  # Of its first tool call. Some servers give an empty one.
        self.reported_usage: dict[str, Any] | None = None
        self._said: list[str] = []  # By the first choice, to the user or to a tool.
        self._unsaid: list[str] = []  # Billed all the same: reasoning, and further choices.
        self._finished: dict[str, bool] = {}  # By choice.
        self._calls: dict[str, int] = {}  # How many tool calls each choice has opened.

    @property
    def finished(self) -> bool:
        return bool(self._finished) and all(self._finished.values())

    @property
    def text(self) -> str:
        return "".join(self._said)

    def usage(self, expected: Callable[[], Tokens]) -> TokenCounts:
        """A reported figure stands, zero too. `expected` gives the input where that is missing."""
        reported = self.reported_usage or {}
        prompt, completion = _count(reported, "prompt_tokens"), _count(reported, "completion_tokens")
        total, details = _count(reported, "total_tokens"), reported.get("prompt_tokens_details")
        if prompt is not None and total is not None and total - prompt >= (completion or 0):
            completion = total - prompt  # Some count thinking only in the total.
        output = estimate_tokens("".join(self._said + self._unsaid)) if completion is None else completion
        if prompt is None:
            return TokenCounts(expected()._replace(output=output), estimated=True)
        cached = min(_count(details, "cached_tokens") or _count(reported, "prompt_cache_hit_tokens") or 0, prompt)
        written = _count(details, "cache_write_tokens") or _count(reported, "cache_creation_input_tokens") or 0
        return TokenCounts(Tokens(prompt, output, cached, min(written, prompt - cached)), completion is None)

    def take_whole(self, reply: Any) -> None:
        """Raises Failure unless `reply` is a completion."""
        self._check(reply)
        if not (choices := _objects(reply.get("choices"))):
            raise Failure(Fault.BROKEN, "its reply has no choices")
        for at, choice in enumerate(choices):
            self._check_choice(choice)
            message = choice["message"] if isinstance(choice.get("message"), dict) else {}
            said = read_message(message)
            (self._unsaid if at else self._said).append(said.with_calls or str(message.get("refusal") or ""))
            self._take_reasoning(message)
            self._note_call(said)
        self.begun = True
        self.finish()

    def finish(self) -> None:
        """The endpoint says that it is done. An answer that never began is still none."""
        self._finished = {"0": self.begun}

    def take_chunk(self, chunk: Any) -> None:
        """Raises Failure for an error. Fills in what SDKs rely on and some servers leave out."""
        self._check(chunk)
        choices = chunk["choices"] = _objects(chunk.get("choices"))
        for choice in choices:
            index = str(choice.setdefault("index", 0))
            if not isinstance(delta := choice.get("delta"), dict):
                delta = choice["delta"] = {}
            if choice.get("finish_reason"):
                self._check_choice(choice)
                self.begun = self._finished[index] = True
            else:
                self._finished.setdefault(index, False)
            pieces = self._said if index == "0" else self._unsaid
            if isinstance(content := delta.get("content"), str):
                pieces.append(content)
            if content and len(delta) == 1:  # Nearly every chunk.
                self.begun = True
                continue
            self.begun = self.begun or any(value for name, value in delta.items() if name != "role")
            if isinstance(refusal := delta.get("refusal"), str):
                pieces.append(refusal)
            self._take_reasoning(delta)
            self._take_calls(delta, index, pieces)

    def _check(self, document: Any) -> None:
        if error_in(document):
            raise failure_from(200, document)
        if not isinstance(document, dict):
            raise Failure(Fault.BROKEN, "its reply is not a completion")
        if isinstance(usage := document.get("usage"), dict) and usage:
            self.reported_usage = usage

    def _check_choice(self, choice: dict[str, Any]) -> None:
        if choice.get("finish_reason") == "error":
            raise failure_from(200, choice)

    def _take_reasoning(self, message: dict[str, Any]) -> None:
        # Some servers send the same text under both names.
        self._unsaid += [text for name in REASONING_FIELDS if isinstance(text := message.get(name), str)][:1]

    def _note_call(self, message: Message) -> None:
        if self.call_id is None and message.calls:
            self.call_id = message.calls[0].id

    def _take_calls(self, delta: dict[str, Any], index: str, pieces: list[str]) -> None:
        self._note_call(read_message(delta))
        for call in _objects(delta.get("tool_calls")):
            function = call["function"] if isinstance(call.get("function"), dict) else {}
            if name := function.get("name"):
                self._calls[index] = self._calls.get(index, 0) + 1
                pieces.append(f"\n{name} ")
            if call.get("index") is None:
                call["index"] = max(self._calls.get(index, 0) - 1, 0)
            pieces.append(str(function.get("arguments") or ""))
