"""Server-sent events."""

from typing import Any

from routing.upstream.documents import write_json

MAX_EVENT_BYTES = 64 * 2**20  # A generated image arrives as one event.
DONE = b"[DONE]"
_BOM = b"\xef\xbb\xbf"


class EventParser:
    """Gives each event's data, however the stream is cut into pieces.

    >>> parser = EventParser()
    >>> parser.feed(b": ping\\r\\ndata: 1\\r\\n\\r\\nda"), parser.feed(b"ta: 2"), parser.close()
    ([b'1'], [], [b'2'])
    """

    def __init__(self) -> None:
        self._unended: list[bytes] = []  # The pieces of the current line.
        self._data: list[bytes] = []  # The lines of the current event.
        self._size = 0
        self._after_return = False

    def feed(self, piece: bytes) -> list[bytes]:
        """Raises ValueError for an event over the limit."""
        if not piece:
            return []
        lines = (piece.removeprefix(b"\n") if self._after_return else piece).splitlines()
        self._after_return = piece.endswith(b"\r")
        unended = None if piece.endswith((b"\n", b"\r")) else lines.pop()
        if lines and self._unended:
            lines[0] = b"".join([*self._unended, lines[0]])
            self._unended.clear()
        if unended:
            self._unended.append(unended)
        events = []
        for line in lines:
            if line:
                name, _, value = line.removeprefix(_BOM).partition(b":")
                if name == b"data":
                    self._data.append(value.removeprefix(b" "))
                elif name == b"error":  # Not in the standard, but llama.cpp has reported failures this way.
                    self._data.append(b'{"error":%s}' % value)
            elif self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        self._size = len(piece) + (0 if events else self._size)
        if self._size > MAX_EVENT_BYTES:
            raise ValueError("an event is too large")
        return events

    def close(self) -> list[bytes]:
        """The last event, if the stream ended without the blank line after it."""
        self._after_return = False
        return self.feed(b"\n\n")


def event(document: Any) -> bytes:
    return b"data: %s\n\n" % write_json(document)


def named_event(document: dict[str, Any]) -> bytes:
    """As the protocols whose events have a type write them."""
    name = str(document.get("type")).encode("unicode_escape")
    return b"event: %s\ndata: %s\n\n" % (name, write_json(document))
