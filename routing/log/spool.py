"""Where records wait on this machine's disk while the database is away."""

import logging
import socket
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import UUID

import orjson
from django.core import serializers
from django.db import models

from routing import clock
from routing.log.format_1 import upgraded
from routing.models import SetAside

logger = logging.getLogger(__name__)

PAGE_BYTES = 4096
RECORDS_PER_DRAIN = 1000
SET_ASIDE_FOLDER = "set-aside"

Write = Callable[[list[models.Model]], Sequence[Exception | None]]  # Gives, for each record, why it was refused.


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
        if not store.execute("SELECT 1 FROM sqlite_master").fetchone():  # The disk had no room for the table.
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
        """Named by its content, since two processes can drain the same record."""
        name = UUID(bytes=sha256(content).digest()[:16])
        path = self._path.with_name(SET_ASIDE_FOLDER) / f"{name.hex}{suffix}"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_bytes(content)
        # Only the kind of error: its text may quote a user's.
        logger.error("A spooled record could not be stored (%s), and is kept in %s", type(error).__name__, path)
        return SetAside(id=name, at=clock.now(), machine=socket.gethostname(), folder=str(path.parent))
