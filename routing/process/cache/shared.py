"""Short-lived facts that web processes tell each other. Losing them costs precision, never a request."""

import asyncio
import struct
from collections.abc import Sequence
from hashlib import sha256

from django.conf import settings

from routing import clock
from routing.process.cache.machine import Entry, MachineCache
from routing.process.cache.remote import RemoteCache

NOTE_KEPT_S = 10
_STAMP = struct.Struct(">d")  # Leads each value, so that of two values the greater is the newer.


class SharedCache:
    """Everything goes to the machine's file as well as to Redis, so one machine does not notice when Redis is gone."""

    def __init__(self) -> None:
        self._machine = MachineCache(settings.DATA_DIR / "cache.sqlite3")
        self._unwritten: list[Entry] = []
        self._remote = RemoteCache(settings.REDIS_URL) if settings.REDIS_URL else None
        database = str(settings.DATABASES["default"]["NAME"])  # Installations may share a Redis.
        self._prefix = f"slar:{sha256(database.encode()).hexdigest()[:8]}:"

    @property
    def reaches_redis(self) -> bool:
        return self._remote is not None and self._remote.answering

    async def read(self, keys: Sequence[str]) -> dict[str, bytes]:
        if not keys:
            return {}
        near = self._machine.read(keys)
        answer = await self._remote.run([("MGET", *(self._prefix + key for key in keys))]) if self._remote else None
        far = answer[0] if answer else near
        newest = (max(here or b"", there or b"") for here, there in zip(near, far, strict=True))
        return {key: value[_STAMP.size :] for key, value in zip(keys, newest, strict=True) if value}

    async def write(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        stamp = _STAMP.pack(clock.now().timestamp())
        stamped = [(key, stamp + value, kept_s) for key, value, kept_s in entries]
        self._unwritten += stamped
        # Replies that end in one turn of the event loop share one statement. Waiting longer is slower.
        await asyncio.sleep(0)
        if self._unwritten:
            batch, self._unwritten = self._unwritten, []
            self._machine.write(batch)
        if self._remote:
            await self._remote.run([("SET", self._prefix + key, value, "EX", kept_s) for key, value, kept_s in stamped])

    async def swap_notes(self, author: str, note: bytes | None) -> list[bytes]:
        """Replace this process's note, if it has one, and get all recent ones, oldest first. An author may repeat."""
        now = clock.now().timestamp()
        stamped = _STAMP.pack(now) + (note or b"")
        if note:
            self._machine.write([(f"note:{author}", stamped, NOTE_KEPT_S)])
        notes = self._machine.read_group("note:")
        if self._remote:
            # A new board every few seconds: the notes of processes that have ended go with the old one.
            board = f"{self._prefix}notes:{int(now // NOTE_KEPT_S)}"
            posting = [("HSET", board, author, stamped), ("EXPIRE", board, 2 * NOTE_KEPT_S)] if note else []
            if answer := await self._remote.run([*posting, ("HVALS", board)]):
                notes += answer[-1]
        return [each[_STAMP.size :] for each in sorted(notes)]

    async def close(self) -> None:
        self._machine.close()
        if self._remote:
            await self._remote.close()
