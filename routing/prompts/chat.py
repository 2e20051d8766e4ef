"""Reads messages in the format of Chat Completions. Nothing in one is trusted to have its shape."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from routing.prompts.messages import Message, Role, ToolCall

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "assistant": "assistant",
}
_new = tuple.__new__  # An agent sends hundreds of messages, and a NamedTuple's own constructor takes twice as long.


def read_messages(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    return list(map(read_message, messages))


def read_message(message: Mapping[str, Any]) -> Message:
    """One message, of a request or a reply.

    >>> read_message({"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]}).text
    'Hi\\n\\n[image_url]'
    """
    get = message.get
    role, content, call_id = get("role"), get("content"), get("tool_call_id")
    return _new(
        Message,
        (
            _ROLES.get(role, "user") if type(role) is str else "user",
            content if type(content) is str else _parts_text(content) if content else "",
            calls_of(message) if "tool_calls" in message or "function_call" in message else (),
            call_id if call_id is None else str(call_id),
        ),
    )


def _parts_text(content: Any) -> str:
    texts = []
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict):
            texts.append(text if isinstance(text := part.get("text"), str) else f"[{part.get('type')}]")
        elif isinstance(part, str):
            texts.append(part)
    return "\n\n".join(texts)


def calls_of(message: Mapping[str, Any]) -> Sequence[ToolCall]:
    if not (type(calls := message.get("tool_calls")) is list and calls):
        calls = [{"function": function}] if (function := message.get("function_call")) else ()
    read = []
    for call in calls:
        call = call if type(call) is dict else {}
        function = call.get("function") or call.get("custom")
        function = function if type(function) is dict else {}
        arguments = function.get("arguments") or function.get("input") or ""
        read.append(_new(ToolCall, (f"{call.get('id') or ''}", f"{function.get('name') or ''}", f"{arguments}")))
    return tuple(read)
