"""Where records wait on this machine's disk while the database is away."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import orjson
from django.core import serializers
from django.db import models

from routing.log.format_1 import upgraded
from routing.log.set_aside import SetAsideFiles
from routing.models import SetAside

FILE_NAME = "spool.sqlite3"
PAGE_BYTES = 4096
RECORDS_PER_DRAIN = 1000
CREATE_TABLE = "CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY AUTOINCREMENT, records BLOB)"
SET_ASIDE_FOLDER = "set-aside"

Write = Callable[[list[models.Model]], Sequence[Exception | None]]  # Gives, for each record, why it was refused.


class SpoolFull(Exception):
    pass


def _has_table(store: sqlite3.Connection) -> bool:
    return bool(store.execute("SELECT 1 FROM sqlite_master WHERE name = 'commits'").fetchone())


def commits_in(store: sqlite3.Connection) -> Iterator[bytes]:
    """Those of a spool, or of a backup that carries them. A few to a read, so that writers never wait long."""
    last_id, query = 0, "SELECT id, CAST(records AS BLOB) FROM commits WHERE id > ? ORDER BY id LIMIT 100"
    while _has_table(store) and (rows := store.execute(query, [last_id]).fetchall()):
        yield from (document or b"" for _, document in rows)
        last_id = rows[-1][0]


class Spool:
    """A small SQLite file, which the machine's web processes share and which outlives them."""

    def __init__(self, path: Path, *, max_bytes: int, set_aside_in: Path | None = None) -> None:
        self._path, self._max_pages = path, max(max_bytes // PAGE_BYTES, 1)
        self.set_aside = SetAsideFiles((set_aside_in or path.parent) / SET_ASIDE_FOLDER)

    def _open(self) -> closing[sqlite3.Connection]:
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)
        store = sqlite3.connect(self._path, isolation_level=None)
        store.executescript(f"""
            PRAGMA secure_delete = ON;
            PRAGMA max_page_count = {self._max_pages};
        """)
        return closing(store)

    def append(self, records: Sequence[models.Model]) -> None:
        self.append_commit(orjson.dumps(serializers.serialize("python", records)))

    def append_commit(self, document: bytes) -> None:
        try:
            with self._open() as store:
                if not _has_table(store):
                    store.execute("PRAGMA auto_vacuum = FULL")  # Only now, since it writes even when it is set.
                    store.execute(CREATE_TABLE)
                store.execute("INSERT INTO commits (records) VALUES (?)", [document])
        except (sqlite3.Error, OSError) as error:
            raise SpoolFull(str(error)) from error

    def drain(self, write: Write) -> bool:
        """Hand the oldest records to `write`, then forget them. Returns whether there were any.

        What cannot be read or stored is set aside in a file of its own, so that it holds up nothing behind it.
        """
        if not self._path.exists():
            return False
        try:
            with self._open() as store:
                return self._drain(store, write)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            with suppress(FileNotFoundError):  # Another process has just done the same.
                write([self._set_aside(self._path.read_bytes(), error, suffix=".sqlite3")])
                self._path.unlink()
            return False

    def _drain(self, store: sqlite3.Connection, write: Write) -> bool:
        if not _has_table(store):  # The disk had no room for the table.
            return False
        read: list[tuple[Any, models.Model]] = []
        notes: list[models.Model] = []
        last_id = None
        with closing(store.execute("SELECT id, CAST(records AS BLOB) FROM commits ORDER BY id")) as commits:
            for last_id, document in commits:  # noqa: B007
                self._read_commit(document or b"", read, notes)
                if len(read) + len(notes) >= RECORDS_PER_DRAIN:
                    break
        if last_id is None:
            return False
        refusals = zip(read, write([record for _, record in read]), strict=True)
        notes += [self._set_aside(orjson.dumps(fields), error) for (fields, _), error in refusals if error]
        write(notes)
        store.execute("DELETE FROM commits WHERE id <= ?", [last_id])
        return True

    def _read_commit(self, document: bytes, read: list[tuple[Any, models.Model]], notes: list[models.Model]) -> None:
        try:
            spooled = list(orjson.loads(document))
        except (ValueError, TypeError) as error:
            notes.append(self._set_aside(document, error))
            return
        for fields in spooled:
            try:
                (item,) = serializers.deserialize("python", [upgraded(fields)])
                read.append((fields, item.object))
            except Exception as error:  # Each kind of field fails in its own way.
                notes.append(self._set_aside(orjson.dumps(fields), error))

    def _set_aside(self, content: bytes, error: Exception, *, suffix: str = ".json") -> SetAside:
        return self.set_aside.add(content, error, spooled_at=self._path.stat().st_mtime, suffix=suffix)
