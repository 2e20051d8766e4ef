"""How much memory a JSON body will take while its request is served, worked out without parsing it."""

import numpy as np

# What Python takes for an object or a list, and for each further entry in one.
CONTAINER_BYTES = 240
ENTRY_BYTES = 100
WIDEST_CHAR_BYTES = 4
SHORT_BYTES = 16_384  # Up to here NumPy's calls cost more than they save.

_NOT_STRUCTURE = bytes(range(256)).translate(None, b"{[,")


def _containers_and_commas(text: bytes) -> tuple[int, int]:
    if len(text) <= SHORT_BYTES:
        marks = text.translate(None, _NOT_STRUCTURE)
        return len(marks) - (commas := marks.count(b",")), commas
    codes = np.frombuffer(text, np.uint8)
    return int(np.count_nonzero(codes | 0x20 == ord("{"))), int(np.count_nonzero(codes == ord(",")))  # "[" | 0x20 too.


def _weight(size: int, text_bytes: int, containers: int, commas: int) -> int:
    """The body as it came, as it is parsed, and as it is written for an endpoint. Wide text is copied once more."""
    return size + max(size + text_bytes, 2 * text_bytes) + CONTAINER_BYTES * containers + ENTRY_BYTES * commas


def rough_weight(body: bytes) -> int:
    """Quick, for a small body. It takes brackets and commas in text for structure, and each byte for a character."""
    return _weight(len(body), len(body), *_containers_and_commas(body))


def _chars_and_width(text: bytes) -> tuple[int, int]:
    """Python stores every character of a string in as many bytes as its widest one needs."""
    escapes = text.count(b"\\u") if b"\\" in text else 0
    if text.isascii() and not escapes:
        return len(text), 1
    codes = np.frombuffer(text, np.uint8)
    chars = len(text) - int(np.count_nonzero(codes & 0xC0 == 0x80)) - 5 * escapes
    return max(chars, 0), WIDEST_CHAR_BYTES if codes.max() >= 0xF0 or b"\\ud" in text.lower() else 2


class Scale:
    """Weighs a large body piece by piece, and tells its structure from its text.

    >>> scale = Scale()
    >>> scale.add(b'{"a": [1, 2], "b": "no [list], and a quote: \\\\'), scale.add(b'", {"}'), scale.values
    (None, None, 4)
    """

    def __init__(self) -> None:
        self._size = self._containers = self._commas = self._text_bytes = 0
        self._in_string, self._backslash = False, b""
        self._open_chars, self._open_width = 0, 1  # Of the string that runs on into the next piece.

    @property
    def values(self) -> int:
        return self._containers + self._commas

    @property
    def weight(self) -> int:
        text_bytes = self._text_bytes + self._open_chars * self._open_width
        return _weight(self._size, text_bytes, self._containers, self._commas)

    def add(self, piece: bytes) -> None:
        self._size += len(piece)
        parts = self._without_escaped_quotes(piece).split(b'"')
        containers, commas = _containers_and_commas(b"".join(parts[self._in_string :: 2]))
        self._containers += containers
        self._commas += commas
        self._in_string ^= len(parts) % 2 == 0
        self._extend_string(parts[0])
        if len(parts) > 1:
            chars, width = _chars_and_width(b"".join(parts[1:-1]))
            self._text_bytes += self._open_chars * self._open_width + chars * width
            self._open_chars, self._open_width = _chars_and_width(parts[-1])

    def _without_escaped_quotes(self, piece: bytes) -> bytes:
        piece = self._backslash + piece
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"_").replace(b'\\"', b"_")
        self._backslash = b"\\" if piece.endswith(b"\\") else b""
        return piece

    def _extend_string(self, text: bytes) -> None:
        chars, width = _chars_and_width(text)
        self._open_chars += chars
        self._open_width = max(self._open_width, width)
