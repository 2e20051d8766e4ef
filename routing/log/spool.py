"""Where records wait on this machine's disk while the database is away."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import orjson
from django.core import serializers
from django.db import models

PAGE_BYTES = 4096
RECORDS_PER_DRAIN = 1000


class SpoolFull(Exception):
    pass


class Spool:
    """A small SQLite file, which the machine's web processes share and which outlives them."""

    def __init__(self, path: Path, *, max_bytes: int) -> None:
        self._path, self._max_pages = path, max(max_bytes // PAGE_BYTES, 1)

    def _open(self) -> closing[sqlite3.Connection]:
        self._path.touch(mode=0o600)
        store = sqlite3.connect(self._path, isolation_level=None)
        store.executescript(f"""
            PRAGMA auto_vacuum = FULL;
            PRAGMA secure_delete = ON;
            PRAGMA max_page_count = {self._max_pages};
        """)
        return closing(store)

    def append(self, records: Sequence[models.Model]) -> None:
        document = orjson.dumps(serializers.serialize("python", records))
        try:
            with self._open() as store:
                store.execute("CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY AUTOINCREMENT, records BLOB)")
                store.execute("INSERT INTO commits (records) VALUES (?)", [document])
        except (sqlite3.Error, OSError) as error:
            raise SpoolFull(str(error)) from error

    def drain(self, write: Callable[[list[models.Model]], object]) -> bool:
        """Hand the oldest records to `write`, then forget them. Returns whether there were any."""
        if not self._path.exists():
            return False
        with self._open() as store:
            if not store.execute("SELECT 1 FROM sqlite_master").fetchone():  # The disk had no room for the table.
                return False
            records: list[models.Model] = []
            with closing(store.execute("SELECT id, records FROM commits ORDER BY id")) as commits:
                for last_id, document in commits:  # noqa: B007
                    records += (item.object for item in serializers.deserialize("python", orjson.loads(document)))
                    if len(records) >= RECORDS_PER_DRAIN:
                        break
            if records:
                write(records)
                store.execute("DELETE FROM commits WHERE id <= ?", [last_id])
        return bool(records)
