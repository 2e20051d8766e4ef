"""What files of results and of prompts have in common: a limit on their size, and how a prompt is recognised."""

import json
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from routing.config.input_files import InputError, open_text
from routing.prompts.messages import Message

MAX_FILE_MB = 100  # Of text, after unpacking. A file is read whole, and takes several times that in memory.
PIECE_CHARS = 2**20


def check_size(path: str | Path, limit_mb: int) -> None:
    with open_text(path) as text:
        if all(text.read(PIECE_CHARS) for _ in range(limit_mb + 1)):
            raise InputError(f"{path}: holds more than {limit_mb} MB of text; a sample of it teaches as much")


def digest_of(conversation: Sequence[Message]) -> str:
    """The same for a prompt in any format of file."""
    said = [(message.role, message.with_calls.strip()) for message in conversation]
    return sha256(json.dumps(said).encode()).hexdigest()
