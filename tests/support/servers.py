"""A throwaway Postgres. `python -m tests.support.servers COMMAND` runs a command with one, and a Redis."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.support.processes import Process, free_port, redis_server
from tests.support.waiting import eventually

# Debian keeps the server's programs off the PATH.
SEARCH_PATH = os.pathsep.join(
    [os.environ["PATH"], "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]
)


def _program(name: str) -> str:
    found = shutil.which(name, path=SEARCH_PATH)
    assert found, f"{name} is not installed."
    return found


class Postgres:
    def __init__(self, folder: Path) -> None:
        self._folder, self._port = folder, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self.url = f"postgres://slar@127.0.0.1:{self._port}/postgres"
        if self._user:
            shutil.chown(folder, self._user)
        command = [_program("initdb"), "--no-sync", "--auth=trust", "--username=slar", "--encoding=UTF8", "data"]
        subprocess.run(command, cwd=folder, user=self._user, check=True, capture_output=True)

    def start(self) -> None:
        command = [_program("postgres"), "-D", "data", "-p", str(self._port), "-k", "", "-c", "fsync=off"]
        self.process = Process(command, self._folder / "log", cwd=self._folder, user=self._user)

        def answers() -> bool:
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True
            return False

        eventually(answers)

    def crash(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


@contextmanager
def postgres_server() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def pgbouncer(database_url: str) -> Iterator[str]:
    """In transaction mode, with the smallest pool that migrating needs."""
    server, port = urlsplit(database_url), free_port()
    login = f"user={server.username}" + (f" password={server.password}" if server.password else "")
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "pool.ini").write_text(
            f"[databases]\n* = host={server.hostname} port={server.port or 5432} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        pooler = Process([_program("pgbouncer"), "pool.ini"], folder / "log", cwd=folder, user=user)
        try:
            eventually(lambda: "listening on" in pooler.output())
            yield server._replace(netloc=f"{server.username}@127.0.0.1:{port}").geturl()
        finally:
            pooler.kill()
            pooler.wait()


@contextmanager
def frozen(process: Process) -> Iterator[None]:
    """The server keeps its connections open and answers none."""
    process.suspend()
    family = [process, *process.children(recursive=True)]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.suspend()
        yield
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.resume()


@contextmanager
def read_only(server: Postgres) -> Iterator[None]:
    """As a primary is once it has been demoted."""
    with psycopg.connect(server.url, autocommit=True, options="-c default_transaction_read_only=off") as admin:

        def switch(value: str) -> None:
            admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            admin.execute("SELECT pg_reload_conf()")

        switch("on")
        try:
            yield
        finally:
            switch("off")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as redis, postgres_server() as postgres:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url}))
