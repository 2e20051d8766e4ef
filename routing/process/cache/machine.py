"""What the web processes of one machine share without Redis: a small file that is never flushed to the disk."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

logger = logging.getLogger(__name__)

LOCK_WAIT_S = 0.05
ROWS = 64  # In one statement.
WRITES_PER_PURGE = 100  # A purge removes twice as many as were written, so it is short and still catches up.

Entry = tuple[str, bytes, int]  # Key, value, and seconds to keep it.


class MachineCache:
    """A call takes some tens of microseconds, so it runs on the event loop. One that fails finds nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._store: sqlite3.Connection | None = None
        self._written = 0

    def _open(self) -> sqlite3.Connection:
        if self._store is None:
            # Not Path.touch on an existing file: closing any descriptor of it drops this process's locks.
            if not self._path.exists():
                self._path.touch(mode=0o600)
            # Each statement commits itself. Within a longer transaction it would first copy every page it changes.
            store = sqlite3.connect(self._path, timeout=LOCK_WAIT_S, isolation_level=None)
            store.executescript("""
                PRAGMA synchronous = OFF;
                PRAGMA journal_mode = WAL;
                PRAGMA wal_autocheckpoint = 4000;
                CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, expires REAL);
                CREATE INDEX IF NOT EXISTS entries_age ON entries (expires);
            """)
            self._store = store
        return self._store

    @contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            logger.info("The cache file is passed over: %s", error)
        except sqlite3.DatabaseError:  # A power failure can leave it corrupt.
            self.close()
            self._path.unlink(missing_ok=True)

    def read(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._tolerating_faults():
            query = f"SELECT key, value FROM entries WHERE key IN ({','.join('?' * len(keys))}) AND expires > ?"
            return list(map(dict(self._open().execute(query, (*keys, time.time()))).get, keys))
        return [None] * len(keys)

    def read_group(self, prefix: str) -> list[bytes]:
        with self._tolerating_faults():
            query = "SELECT value FROM entries WHERE key BETWEEN ? AND ? AND expires > ?"
            return [value for (value,) in self._open().execute(query, (prefix, f"{prefix}~", time.time()))]
        return []

    def write(self, entries: Sequence[Entry]) -> None:
        now = time.time()
        with self._tolerating_faults():
            store = self._open()
            for rows in batched(entries, ROWS):  # `executemany` would give way to other threads at every row.
                values = [each for key, value, kept_s in rows for each in (key, value, now + kept_s)]
                store.execute(f"REPLACE INTO entries VALUES {','.join(['(?,?,?)'] * len(rows))}", values)
            self._written += len(entries)
            if self._written >= WRITES_PER_PURGE:
                expired = "SELECT key FROM entries WHERE expires < ? LIMIT ?"
                store.execute(f"DELETE FROM entries WHERE key IN ({expired})", (now, 2 * self._written))
                self._written = 0

    def close(self) -> None:
        if self._store:
            self._store.close()
        self._store = None
