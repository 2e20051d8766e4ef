"""Reads messages in the format of Chat Completions. Nothing in one is trusted to have its shape."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from routing.prompts.messages import Message, Role, ToolCall

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "assistant": "assistant",
}


def read_messages(messages: Iterable[Mapping[str, Any]]) -> list[Message]:
    return [
        Message(
            _ROLES.get(role, "user") if type(role := each.get("role")) is str else "user",
            text if type(text := each.get("content")) is str else text_of(text) if text else "",
            calls_of(each) if "tool_calls" in each or "function_call" in each else (),
            str(call_id) if (call_id := each.get("tool_call_id")) is not None else None,
        )
        for each in messages
    ]


def text_of(content: Any) -> str:
    """A message's content, which may be text or parts.

    >>> text_of([{"type": "text", "text": "Hi"}, {"type": "image_url"}])
    'Hi\\n\\n[image_url]'
    """
    if isinstance(content, str):
        return content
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
        read.append(ToolCall(f"{call.get('id') or ''}", f"{function.get('name') or ''}", f"{arguments}"))
    return tuple(read)
