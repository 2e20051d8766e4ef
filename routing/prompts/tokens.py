"""How long a request is, before any model has counted it."""

from collections.abc import Sequence

from routing.prompts.messages import Message, last_reply

BYTES_PER_TOKEN = 4
MIN_CACHED_TOKENS = 1024  # Few providers cache a shorter prompt.
ROLE_BYTES = 8


def estimate_tokens(text: str) -> int:
    return -(-_size(text) // BYTES_PER_TOKEN)


def measure(messages: Sequence[Message], fixed_tokens: int = 0) -> tuple[int, float]:
    """The tokens of a request, and the share of them that earlier requests began with too, and a cache may hold.

    `fixed_tokens` are those of tool definitions, which come before the messages.

    >>> measure([Message("system", "word" * 3000), Message("user", "word" * 996)], fixed_tokens=0)[0]
    4000
    """
    framing = ROLE_BYTES if len(messages) > 1 else 0
    sizes = []
    for message in messages:  # The size of `with_calls`, without making it.
        size = len(text) if (text := message.text).isascii() else _size(text)
        for call in message.calls:
            size += _size(call.name + call.arguments) + (3 if size else 2)  # Its brackets, on a line of its own.
        sizes.append(framing + size)
    if (earlier := last_reply(messages)) is None:
        earlier = next((at for at, message in enumerate(messages) if message.role != "system"), 0)
    tokens = fixed_tokens - (-sum(sizes) // BYTES_PER_TOKEN)
    repeated = fixed_tokens + sum(sizes[:earlier]) // BYTES_PER_TOKEN
    return tokens, repeated / tokens if repeated >= MIN_CACHED_TOKENS else 0.0


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
