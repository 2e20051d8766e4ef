"""Kombu's file transport, made safe for a reader that polls while a writer is at work."""

import time
from pathlib import Path
from queue import Empty
from typing import Any
from uuid import uuid4

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads


class FileChannel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # The stock transport creates the file under its final name, where a worker can take it while it is empty.
        draft = Path(self.data_folder_out) / f"{time.time_ns()}_{uuid4().hex}.draft"
        draft.write_text(dumps(payload))
        draft.rename(draft.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for message in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                text = message.read_text()
                message.unlink()  # Of two workers, the one whose unlink succeeds has the message.
                return loads(text)
            except (FileNotFoundError, ValueError):  # Taken by another, or cut short by a power failure.
                continue
        raise Empty


class Transport(filesystem.Transport):
    Channel = FileChannel
