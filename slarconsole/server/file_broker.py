"""Kombu's file transport, made safe for a reader that polls while a writer is at work."""

import os
import time
from pathlib import Path
from queue import Empty
from typing import Any
from uuid import uuid4

from kombu.exceptions import ChannelError
from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class FileChannel(filesystem.Channel):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        Path(self.data_folder_in).mkdir(exist_ok=True)

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # The stock transport creates the file under its final name, where a worker can take it while it is empty.
        draft = Path(self.data_folder_out) / f"{time.time_ns()}_{uuid4().hex}.draft"
        try:
            draft.write_text(dumps(payload))
            draft.rename(draft.with_suffix(f".{queue}.msg"))
        except OSError as error:  # Raised as it is, Kombu would take a full disk for a lost connection.
            draft.unlink(missing_ok=True)
            raise ChannelError(f"{draft.parent}: {error.strerror}") from None

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for name in sorted(name for name in os.listdir(self.data_folder_in) if name.endswith(f".{queue}.msg")):  # noqa: PTH208
            message = Path(self.data_folder_in, name)
            try:
                text = message.read_text()
                message.unlink()  # Of two workers, the one whose unlink succeeds has the message.
                return loads(text)
            except FileNotFoundError, ValueError:  # Taken by another, or cut short by a power failure.
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = FileChannel
