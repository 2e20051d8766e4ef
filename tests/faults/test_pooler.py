import os

import psycopg
import pytest

from tests.support.servers import pgbouncer


@pytest.fixture
def installation(empty_installation):
    return empty_installation


@pytest.mark.skipif("DATABASE_URL" not in os.environ, reason="runs with the Postgres and Redis suite")
def test_behind_pgbouncer_commands_migrate_together_leave_no_lock_and_read_in_chunks(installation):
    direct = installation.environment["DATABASE_URL"]
    with pgbouncer(direct) as pooled:
        installation.environment["DATABASE_URL"] = pooled
        commands = []
        for machine in ("one", "two"):
            installation.environment["SLAR_DATA_DIR"] = str(installation.folder / machine)
            commands.append(installation.start("key", machine))
        assert [command.wait(120) for command in commands] == [0, 0], commands[0].output() + commands[1].output()
        installation.run("shell", "--command", "assert len([*Permission.objects.iterator(5)]) > 5")
        with psycopg.connect(direct) as store:
            locks = "SELECT datname FROM pg_locks JOIN pg_database ON database = oid WHERE locktype = 'advisory'"
            assert (store.info.dbname,) not in store.execute(locks).fetchall()
            assert store.execute("SELECT count(*) FROM routing_apikey").fetchone() == (2,)
