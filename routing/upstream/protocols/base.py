"""What the gateway needs to know of a protocol. The rest of a body is the endpoint's business."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import orjson

from routing.prompts.chat import read_messages
from routing.prompts.messages import Message
from routing.prompts.request import RouterRequest
from routing.prompts.tokens import BYTES_PER_TOKEN, measure
from routing.upstream.replies import ModelReply
from routing.upstream.sse import event

TOKENS_PER_IMAGE = 800  # Providers charge from under a hundred to a few thousand.
HELD_BY_PROVIDER = Message("system", "[… earlier messages, which the provider keeps, left out …]")

Body = Mapping[str, Any]

_role = attrgetter("role")


class Protocol(ABC):
    name: str
    title: str
    path: str  # After the base URL.
    items: str  # The field that holds the conversation.
    limit_fields: tuple[str, ...]  # Those that limit the reply's length. The first is the usual one.
    reply: type[ModelReply]
    passed_headers: tuple[str, ...] = ()  # From the client to the endpoint.
    start_over: Body = {}  # Added to an error, it has the client send again all that a stored reply held.
    _not_repeated: tuple[str, ...] = ("stream", "metadata")

    def items_problem(self, body: Body) -> str | None:
        items = body.get(self.items)
        if isinstance(items, list) and items and set(map(type, items)) == {dict}:
            return None
        return "it should be a list of one or more objects"

    @abstractmethod
    def read(self, body: Body) -> RouterRequest:
        """Of a body without an `items_problem`. Nothing else in it is trusted to have its shape."""

    @abstractmethod
    def acts(self, body: Body) -> bool:
        """Whether the provider does something for it beside writing, so that it must not be sent twice by choice."""

    @abstractmethod
    def format_of(self, body: Body) -> Body:
        """The table that has the reply's format as its `type`, and its `schema`. Empty if none is asked for."""

    @abstractmethod
    def question(self, asked: Body) -> dict[str, Any]:
        """One of the service's own questions, which are written as Chat Completions: text, a limit and a format."""

    def user_of(self, body: Body) -> Any:
        return body.get("safety_identifier") or body.get("user")

    def with_logprobs(self, body: Body) -> Body:
        """Asks for log probabilities where the protocol has them. The reply hides them from a client that did not."""
        return body

    def continuing(self, body: Body, stored_as: str | None) -> Body:
        """A request that has a `previous_response`, with the provider's id for it."""
        return body

    def repeatable(self, body: Body) -> dict[str, Any]:
        """The same request for one whole reply that leaves no trace."""
        return {name: value for name, value in body.items() if name not in self._not_repeated}

    def limited(self, body: Body, limits: Mapping[str, int]) -> Body:
        """With lower values for `limit_fields`."""
        return {**body, **limits}

    def error_body(self, status: int, error: Body) -> dict[str, Any]:
        """`error` is in OpenAI's shape."""
        return {"error": error}

    def error_event(self, status: int, error: Body) -> bytes:
        return event(self.error_body(status, error))

    def _request(self, body: Body, messages: list[Message], images: Sequence[object], tools: Any) -> RouterRequest:
        needs, schema_bytes = [], 0
        if tools or "tool" in map(_role, messages):
            needs.append("supports_tools")
            schema_bytes = len(orjson.dumps(tools)) if tools else 0
        if images:
            needs.append("supports_images")
        if shape := self.format_of(body):
            needs += ["supports_structured_output"] if shape.get("type") != "text" else []
            schema_bytes += len(orjson.dumps(shape))
        tokens, repeated = measure(messages, schema_bytes // BYTES_PER_TOKEN)
        with_images = tokens + len(images) * TOKENS_PER_IMAGE
        return RouterRequest(
            messages=messages,
            input_tokens=with_images,
            repeated=repeated and repeated * tokens / with_images,
            attachments=images,
            max_output_tokens=max([limit if type(limit := body.get(name)) is int else 0 for name in self.limit_fields]),
            needs=needs,
            protocol=self.name,
        )


def plain_messages(asked: Body) -> list[Message]:
    """The messages of one of the service's own questions, with any tool calls and results as text."""
    read = read_messages(asked["messages"])
    return [Message("user" if each.role == "tool" else each.role, each.with_calls) for each in read]


def any_set(body: Body, *names: str) -> bool:
    return not body.keys().isdisjoint(names) and any(body.get(name) not in (None, False, []) for name in names)


def tool_types(body: Body) -> list[str]:
    """A tool without a type is the client's own. One that cannot be read is of no known type."""
    if not (tools := body.get("tools")):
        return []
    listed = tools if isinstance(tools, list) else [tools]
    return [str(tool.get("type") or "custom") if isinstance(tool, dict) else "" for tool in listed]
