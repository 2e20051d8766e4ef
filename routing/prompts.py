"""A request's text: what the predictor reads, how long it is, and what of it is stored."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

BYTES_PER_TOKEN = 4
MAX_STORED_CHARS = 200_000  # More than a reviewer or a judge will read.


def text_of(messages: Iterable[Mapping[str, Any]]) -> str:
    """The whole conversation, since a short last line says little about how hard the request is.

    >>> text_of([{"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url"}]}])
    'Hi\\n[image_url]'
    """
    turns = [(message.get("role"), "\n".join(_pieces(message))) for message in messages]
    if len(turns) == 1:  # The same as sending it as a prompt.
        return turns[0][1]
    return "\n\n".join(f"{role}: {text}" for role, text in turns)


def _pieces(message: Mapping[str, Any]) -> Iterator[str]:
    content, calls = message.get("content"), message.get("tool_calls")
    if isinstance(content, str):
        yield content
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict):
            yield text if isinstance(text := part.get("text"), str) else f"[{part.get('type')}]"
        elif isinstance(part, str):
            yield part
    for call in calls if isinstance(calls, list) else ():
        if isinstance(call, dict) and isinstance(function := call.get("function"), dict):
            yield f"{function.get('name')}({function.get('arguments')})"


def estimate_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // BYTES_PER_TOKEN)


def shortened(text: str, chars: int) -> str:
    """Its start and its end, if it is longer than `chars`."""
    if (cut := len(text) - chars) <= 0:
        return text
    half = chars // 2
    return f"{text[:half]}\n[… {cut:,} characters left out …]\n{text[-half:]}"


def storable(text: str) -> str:
    """Shortened if very long, and without what Postgres cannot hold: NUL and lone surrogates."""
    return shortened(text, MAX_STORED_CHARS).replace("\0", "\ufffd").encode(errors="replace").decode()


def call_id_of(message: Mapping[str, Any]) -> str | None:
    """What identifies the first tool call of an assistant's message; None if it calls no tool."""
    calls = message.get("tool_calls")
    if isinstance(calls, list) and calls:
        return f"id:{isinstance(calls[0], dict) and calls[0].get('id')}"
    return "function_call" if message.get("function_call") else None
