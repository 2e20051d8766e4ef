"""Reads messages in the format of Chat Completions. Nothing in one is trusted to have its shape."""

from collections.abc import Iterable, Mapping
from typing import Any

from routing.prompts.messages import Message, Role, ToolCall

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "assistant": "assistant",
}


def read_messages(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    return [read_message(message) for message in messages]


def read_message(message: Mapping[str, Any]) -> Message:
    """One message, of a request or a reply.

    >>> read_message({"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]}).text
    'Hi\\n\\n[image_url]'
    """
    role, content = _ROLES.get(str(message.get("role")), "user"), message.get("content")
    text = content if isinstance(content, str) else _parts_text(content)
    call_id = message.get("tool_call_id")
    return Message(role, text, _calls_of(message), None if call_id is None else str(call_id))


def _parts_text(content: Any) -> str:
    texts = []
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict):
            texts.append(text if isinstance(text := part.get("text"), str) else f"[{part.get('type')}]")
        elif isinstance(part, str):
            texts.append(part)
    return "\n\n".join(texts)


def _calls_of(message: Mapping[str, Any]) -> list[ToolCall] | tuple[()]:
    calls = message.get("tool_calls")
    if isinstance(calls, list) and calls:
        return [_call(call if isinstance(call, dict) else {}) for call in calls]
    return [_call({"function": function})] if (function := message.get("function_call")) else ()


def _call(call: Mapping[str, Any]) -> ToolCall:
    function = call.get("function") or call.get("custom")
    function = function if isinstance(function, dict) else {}
    arguments = function.get("arguments") or function.get("input") or ""
    return ToolCall(str(call.get("id") or ""), str(function.get("name") or ""), str(arguments))
