"""The installed command as real processes, on a store of their own. The benchmarks use it too."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import httpx
import psutil
import psycopg

from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "slarconsole"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def new_database(server_url: str, template_url: str = "/template1") -> Iterator[str]:
    name = f"slar_{uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {urlsplit(template_url).path[1:]}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Process(psutil.Popen):  # type: ignore[misc]
    url = ""

    def __init__(self, command: Sequence[str], log: Path, **options: object) -> None:
        with log.open("w") as file:
            super().__init__(command, stdout=file, stderr=file, **options)
        self.log = log

    def output(self) -> str:
        return self.log.read_text()


@contextmanager
def redis_server(folder: Path, port: int | None = None, options: Sequence[str] = ()) -> Iterator[Process]:
    port = port or free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    server = Process(command, folder / f"redis-{uuid4().hex}.log", cwd=folder)
    server.url = f"redis://127.0.0.1:{port}/0"
    try:
        eventually(lambda: "Ready to accept" in server.output())
        yield server
    finally:
        with suppress(psutil.NoSuchProcess):
            server.kill()
        server.wait()


class Installation:
    def __init__(self, folder: Path, **variables: str) -> None:
        self.folder = folder
        ours = ("DJANGO_SETTINGS_MODULE", "DATABASE_URL", "REDIS_URL")
        self.environment = {name: value for name, value in os.environ.items() if name not in ours}
        self.environment |= {"SLAR_DATA_DIR": str(folder / "data"), **variables}
        self._processes: list[Process] = []

    def run(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*COMMAND, *arguments], env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, configuration: str) -> None:
        (self.folder / "slar.toml").write_text(configuration)
        self.run("apply", "slar.toml")

    def start(self, *arguments: str) -> Process:
        log = self.folder / f"output-{len(self._processes)}.log"
        self._processes.append(Process([*COMMAND, *arguments], log, env=self.environment, cwd=self.folder))
        return self._processes[-1]

    def serve(self, *arguments: str, command: str = "serve") -> Process:
        """Returns once it can route."""
        port = free_port()
        process = self.start(command, "--port", str(port), *arguments)
        process.url = f"http://127.0.0.1:{port}"
        wait_until_healthy(process)
        return process

    def client(self, process: Process) -> httpx.Client:
        key = self.run("key", "tests").stdout.strip()
        return httpx.Client(base_url=process.url, headers={"Authorization": f"Bearer {key}"}, timeout=60)

    def stop(self) -> None:
        running = [process for process in self._processes if process.poll() is None]
        for process in running:
            process.terminate()
        for process in running:
            process.wait(60)


def wait_until_healthy(process: Process) -> None:
    def healthy() -> bool:
        assert process.poll() is None and "is started again" not in process.output(), process.output()
        with suppress(httpx.TransportError):
            return httpx.get(f"{process.url}/healthz", verify=False).is_success
        return False

    eventually(healthy, timeout_s=180)


@contextmanager
def new_installation(folder: Path, like: Installation | None = None) -> Iterator[Installation]:
    """Embedded, unless DATABASE_URL and REDIS_URL are set: then on a new database there, and a Redis of its own.

    Its store is empty, or a copy of that of `like`.
    """
    with ExitStack() as cleanup:
        variables = {}
        if server := os.environ.get("DATABASE_URL"):
            template = [like.environment["DATABASE_URL"]] if like else []
            variables["DATABASE_URL"] = cleanup.enter_context(new_database(server, *template))
        elif like:
            shutil.copytree(like.folder / "data", folder / "data")
        if os.environ.get("REDIS_URL"):  # On a shared one, workers would take each other's messages.
            variables["REDIS_URL"] = cleanup.enter_context(redis_server(folder)).url
        installation = Installation(folder, **variables)
        cleanup.callback(installation.stop)
        yield installation
