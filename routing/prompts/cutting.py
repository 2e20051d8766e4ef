"""Fits a conversation into a given size part by part, so that the user's question is the last to lose anything."""

from collections.abc import Sequence

from msgspec.structs import replace

from routing.prompts.messages import Message, ToolCall, users_turn

MAX_STORED_CHARS = 200_000  # More than a reviewer or a judge will read.
MESSAGE_CHARS = 40  # What a message takes beside its text.
LEAST_CHARS = 240  # A message that would be cut shorter than this says nothing.
MAX_NAME_CHARS = 200


def shortened(text: str, chars: int, *, around: str = "") -> str:
    """If it is longer than `chars`: its start and its end, and whatever of `around` lies between them."""
    if len(text) <= chars:
        return text
    at = text.find(around) if 0 < len(around) <= chars else -1
    if at < 0:
        half = chars // 2
        return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"
    before, after = text[:at], text[at + len(around) :]
    each = _level([len(before), len(after)], chars - len(around))
    return shortened(before, each) + around + shortened(after, each)


def fitted(messages: Sequence[Message], chars: int, question: str = "") -> list[Message]:
    """The user's turn gets up to half of the room first, or all that its `question` needs.

    The other messages share the rest evenly, so only the longest are cut. If they are too many, the oldest go.
    """
    sizes = list(map(_size, messages))
    if sum(sizes) + MESSAGE_CHARS * len(sizes) <= chars:
        return list(messages)
    turn = set(users_turn(messages)[-(chars // 4 // LEAST_CHARS + 1) :])
    rest = [at for at in range(len(messages)) if at not in turn]
    turn_sizes = [sizes[at] for at in turn]
    rest_size = sum(sizes) - sum(turn_sizes) + MESSAGE_CHARS * len(rest)
    turn_room = min(sum(turn_sizes), max(chars - rest_size, chars // 2, min(len(question), chars)))
    room, kept = chars - turn_room, []
    # Instructions that open the conversation outlast history.
    for at in sorted(rest, key=lambda at: (at > 0 or messages[at].role != "system", -at)):
        if (room := room - min(sizes[at], LEAST_CHARS) - MESSAGE_CHARS) < 0:
            break
        kept.append(at)
    rest_level = _level([sizes[at] for at in kept], chars - turn_room - MESSAGE_CHARS * len(kept))
    limits = dict.fromkeys(kept, rest_level) | dict.fromkeys(turn, max(_level(turn_sizes, turn_room), 0))
    result, last = [], -1
    for at in sorted(limits):
        if at > last + 1:
            result.append(Message("system", f"[… {at - last - 1:,} messages left out …]"))
        result.append(_cut(messages[at], limits[at], question if at in turn else ""))
        last = at
    return result


def storable(text: str, chars: int = MAX_STORED_CHARS) -> str:
    """Shortened if very long, and without what Postgres cannot hold: NUL and lone surrogates."""
    text = shortened(text, chars).replace("\0", "\ufffd")
    return text if text.isascii() else text.encode(errors="replace").decode()


def storable_messages(messages: Sequence[Message], question: str) -> list[Message]:
    def clean(message: Message) -> Message:
        calls = [
            ToolCall(storable(call.id, MAX_NAME_CHARS), storable(call.name, MAX_NAME_CHARS), storable(call.arguments))
            for call in message.calls
        ]
        call_id = message.call_id and storable(message.call_id, MAX_NAME_CHARS)
        return Message(message.role, storable(message.text, 2 * MAX_STORED_CHARS), calls, call_id)

    return [clean(message) for message in fitted(messages, MAX_STORED_CHARS, question)]


def _size(message: Message) -> int:
    size = len(message.text)
    for call in message.calls:
        size += len(call.name) + len(call.arguments) + MESSAGE_CHARS
    return size


def _cut(message: Message, chars: int, question: str) -> Message:
    if _size(message) <= chars:
        return message
    calls = message.calls[: chars // LEAST_CHARS + 1]
    each = _level([len(message.text), *(len(call.arguments) for call in calls)], chars)
    calls = [replace(call, arguments=shortened(call.arguments, each)) for call in calls]
    return replace(message, text=shortened(message.text, each, around=question), calls=calls)


def _level(sizes: Sequence[int], room: int) -> int:
    """The largest size to which the longest can be cut so that all fit the room.

    >>> _level([10, 100, 1000], 210)
    100
    """
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return max(room, 0) // (len(sizes) - done)
        room -= size
    return max(sizes, default=0)
