"""A conversation in a form that belongs to no protocol. The router reads it, stores it and shows it to judges."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

Role = Literal["system", "user", "assistant", "tool"]


# An agent sends hundreds of these in each request, and a NamedTuple takes several times as long to make and to free.
class ToolCall(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: str


class Message(Struct, frozen=True, gc=False):
    role: Role
    text: str  # An image or a file is named in brackets, and not kept.
    calls: Sequence[ToolCall] = ()
    call_id: str | None = None  # The call that a tool's result belongs to.

    @property
    def with_calls(self) -> str:
        if not self.calls:
            return self.text
        return "\n".join(filter(None, [self.text, *(f"{call.name}({call.arguments})" for call in self.calls)]))

    def as_json(self) -> dict[str, Any]:
        calls = {"calls": list(map(asdict, self.calls))} if self.calls else {}
        return {"role": self.role, "text": self.text, **calls, **({"call_id": self.call_id} if self.call_id else {})}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Message:
        calls = tuple(ToolCall(**call) for call in stored.get("calls", ()))
        return cls(stored["role"], stored["text"], calls, stored.get("call_id"))


def transcript(messages: Sequence[Message]) -> str:
    """The whole conversation as one text.

    >>> transcript([Message("user", "Hi")]), transcript([Message("system", "Be brief."), Message("user", "Hi")])
    ('Hi', 'system: Be brief.\\n\\nuser: Hi')
    """
    if len(messages) == 1:  # The same as sending it as a prompt.
        return messages[0].with_calls
    return "\n\n".join([f"{message.role}: {message.with_calls}" for message in messages])


def last_reply(messages: Sequence[Message]) -> int | None:
    """The place of the assistant's last message."""
    for at in range(len(messages) - 1, -1, -1):
        if messages[at].role == "assistant":
            return at
    return None


def continued_reply(messages: Sequence[Message]) -> int | None:
    """The place of the reply that called tools, if this request brings their results."""
    at = last_reply(messages)
    return at if at is not None and messages[at].calls and messages[-1].role == "tool" else None


def users_turn(messages: Sequence[Message], end: int | None = None) -> list[int]:
    """The places of the messages in which the user last spoke, before `end`. Tool calls after them are passed over."""
    places: list[int] = []
    for at in reversed(range(len(messages) if end is None else end)):
        if messages[at].role == "user":
            places.append(at)
        elif places and messages[at].role == "assistant" and not messages[at].calls:
            break
    return places[::-1]
