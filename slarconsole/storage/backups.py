"""A backup is an embedded store, whatever it was taken from. So restoring one on Postgres is also the way to move."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader

from routing.log import bulk
from routing.models import ApiKey, LanguageModel
from slarconsole.storage.data_folder import private_file

FILE = "backup"
ROWS = 2000


def back_up(path: Path) -> None:
    """One consistent moment, taken while the service runs. The file appears only once it is whole."""
    if path.exists():
        raise CommandError(f"{path} already exists. Name a new file.")
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = private_file(Path(folder) / path.name)
        if connection.vendor == "sqlite":
            _copy_file(Path(connection.settings_dict["NAME"]), draft)
        else:
            with _opened(draft), transaction.atomic():
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                call_command("migrate", database=FILE, verbosity=0)
                _replace_rows(source=DEFAULT_DB_ALIAS, target=FILE)
        draft.rename(path)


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
            if not any(app == "routing" for app, _ in loader.applied_migrations):
                raise CommandError(f"{path} is no backup of SLAR Console.")
            if loader.applied_migrations.keys() - loader.disk_migrations.keys():
                raise CommandError(f"{path} comes from a later release. Upgrade SLAR Console first.")
            call_command("migrate", database=FILE, verbosity=0)
            return _replace_rows(source=FILE, target=DEFAULT_DB_ALIAS)


def _copy_file(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as store:
        store.execute("VACUUM INTO ?", [str(target)])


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
            while some := list(islice(rows, ROWS)):
                bulk.insert(some, using=target)
                copied += len(some)
        for statement in database.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    return copied
