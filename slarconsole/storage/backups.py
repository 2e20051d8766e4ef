"""A backup is an embedded store, whatever it was taken from. So restoring one on Postgres is also the way to move."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader

from routing.log import bulk, spool
from routing.log.writer import write_spooled
from routing.models import ApiKey, LanguageModel
from slarconsole.storage.data_folder import private_file
from slarconsole.storage.migrate import needs_migrating

FILE = "backup"
ROWS = 2000


def back_up(path: Path) -> None:
    """One consistent moment, taken while the service runs. The file appears only once it is whole.

    It changes nothing in the store or its folder, so both may be read-only.
    """
    if path.exists():
        raise CommandError(f"{path} already exists. Name a new file.")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft, waiting = (private_file(Path(folder) / name) for name in ("store", "spool"))
        # The spool first: what leaves it meanwhile is then in the store, and a record in both is restored once.
        _copy_commits(settings.DATA_DIR / spool.FILE_NAME, waiting)
        (_copy_embedded if connection.vendor == "sqlite" else _copy_postgres)(draft)
        _copy_commits(waiting, draft)
        draft.rename(path)


def _copy_embedded(draft: Path) -> None:
    store = Path(connection.settings_dict["NAME"])
    if store.is_file():
        try:
            _copy_file(store, draft)
        except sqlite3.Error as error:
            raise CommandError(f"{store} could not be copied: {error}.") from None
    with _opened(draft):
        if not _is_ours(MigrationLoader(connections[FILE])):
            raise CommandError(f"There is no store in {store.parent}. Check SLAR_DATA_DIR and DATABASE_URL.")


def _copy_postgres(draft: Path) -> None:
    name = connection.settings_dict["NAME"]
    if not _is_ours(MigrationLoader(connection)):
        raise CommandError(f'There is no store in the database "{name}". Check DATABASE_URL.')
    if needs_migrating():
        raise CommandError(f'"{name}" is of an earlier release. Back it up with that release, or migrate it first.')
    connection.settings_dict["DISABLE_SERVER_SIDE_CURSORS"] = False  # In a transaction they work, and save memory.
    with _opened(draft), transaction.atomic():
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        call_command("migrate", database=FILE, verbosity=0)
        _replace_rows(source=DEFAULT_DB_ALIAS, target=FILE)


def _copy_commits(source: Path, target: Path) -> None:
    if not source.exists():
        return
    try:
        with _reading(source) as waiting, closing(sqlite3.connect(target)) as copy, copy:
            for document in spool.commits_in(waiting):
                copy.execute(spool.CREATE_TABLE)
                copy.execute("INSERT INTO commits (records) VALUES (?)", [document])
    except sqlite3.Error as error:
        raise CommandError(f"The records that wait in {source} could not be copied: {error}.") from None


def _is_ours(loader: MigrationLoader) -> bool:
    return any(app == "routing" for app, _ in loader.applied_migrations)


def restore(path: Path) -> int:
    """Fill an empty store from a backup of this or an earlier release, all or nothing. Returns the rows copied."""
    if any(model._default_manager.exists() for model in (LanguageModel, ApiKey, User)):
        raise CommandError("This store already holds data. Restore into a new SLAR_DATA_DIR or an empty database.")
    with tempfile.TemporaryDirectory() as folder:
        upgraded = Path(folder) / "backup.sqlite3"  # Migrating must not touch the backup itself.
        try:
            _copy_file(path, upgraded)
        except sqlite3.Error as error:
            raise CommandError(f"{path} cannot be read as a backup: {error}.") from None
        with _opened(upgraded):
            loader = MigrationLoader(connections[FILE])
            if not _is_ours(loader):
                raise CommandError(f"{path} is no backup of SLAR Console.")
            if loader.applied_migrations.keys() - loader.disk_migrations.keys():
                raise CommandError(f"{path} comes from a later release. Upgrade SLAR Console first.")
            call_command("migrate", database=FILE, verbosity=0)
            with transaction.atomic():
                copied = _replace_rows(source=FILE, target=DEFAULT_DB_ALIAS)
                waiting = spool.Spool(upgraded, max_bytes=2**40, set_aside_in=settings.DATA_DIR)
                while waiting.drain(write_spooled):
                    pass
            return copied


def _copy_file(source: Path, target: Path) -> None:
    with _reading(source) as store:
        store.execute("VACUUM INTO ?", [str(target)])


def _reading(path: Path) -> closing[sqlite3.Connection]:
    """SQLite reads a store through its -shm file, and makes one if there is none. A read-only folder forbids that."""
    address = f"{path.resolve().as_uri()}?mode=ro"
    if os.access(path.parent, os.W_OK) or Path(f"{path}-shm").exists() or not _has_log(path):
        return closing(sqlite3.connect(address, uri=True, timeout=20))
    # Without that file nothing has the store open, so it can be read without locks.
    unlocked = "vfs=unix-none" if Path(f"{path}-wal").exists() else "immutable=1"
    store = sqlite3.connect(f"{address}&{unlocked}", uri=True)
    store.execute("PRAGMA locking_mode = EXCLUSIVE")
    return closing(store)


def _has_log(path: Path) -> bool:
    """Whether its header says that it uses a write-ahead log."""
    with path.open("rb") as file:
        return file.read(19)[18:] == b"\x02"


@contextmanager
def _opened(path: Path) -> Iterator[None]:
    databases = {DEFAULT_DB_ALIAS: {}, FILE: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}}
    connections.settings[FILE] = connections.configure_settings(databases)[FILE]
    try:
        yield
    finally:
        connections[FILE].close()
        del connections[FILE], connections.settings[FILE]


def _replace_rows(*, source: str, target: str) -> int:
    models, database, copied = apps.get_models(include_auto_created=True), connections[target], 0
    models = [model for model in models if not model._meta.proxy]
    with transaction.atomic(using=target), database.cursor() as cursor:
        for statement in database.ops.sql_flush(no_style(), [model._meta.db_table for model in models]):
            cursor.execute(statement)  # Migrating has made permissions and groups, under other ids.
        for model in models:
            rows = model._base_manager.using(source).order_by().iterator(ROWS)
            for some in batched(rows, ROWS):
                bulk.insert(some, using=target)
                copied += len(some)
        for statement in database.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    return copied
