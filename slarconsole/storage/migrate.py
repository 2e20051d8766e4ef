import fcntl
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

MIGRATION_LOCK = 0x51A3


def migrate_if_needed() -> None:
    """Any command may be the first to open the store, and several may start at once."""
    with (settings.DATA_DIR / "migrate.lock").open("w") as lock, closing(connection):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if needs_migrating():
            with _other_machines_waiting() if connection.vendor == "postgresql" else nullcontext():
                call_command("migrate", verbosity=0)


def needs_migrating() -> bool:
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


@contextmanager
def _other_machines_waiting() -> Iterator[None]:
    """The lock is a transaction's, on a connection of its own. Behind a pooler, a session's would never be released."""
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        while not cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [MIGRATION_LOCK]).fetchone()[0]:
            holder.rollback()  # Waiting in the transaction could take the pool's last connection from the migration.
            time.sleep(0.2)
        yield
        holder.rollback()
