"""The installed command as real processes, on a store of their own."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit
from uuid import uuid4

import httpx
import psutil
import psycopg

from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "slarconsole"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def new_database(server_url):
    name = f"slar_{uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


class Installation:
    def __init__(self, folder, **variables):
        self.folder = folder
        ours = ("DJANGO_SETTINGS_MODULE", "DATABASE_URL", "REDIS_URL")
        self.environment = {name: value for name, value in os.environ.items() if name not in ours}
        self.environment |= {"SLAR_DATA_DIR": str(folder / "data"), **variables}
        self._processes = []

    def run(self, *arguments, check=True):
        done = subprocess.run(
            [*COMMAND, *arguments], env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, configuration):
        (self.folder / "slar.toml").write_text(configuration)
        self.run("apply", "slar.toml")

    def start(self, *arguments):
        """The process's `output()` gives all that it has printed."""
        log = self.folder / f"output-{len(self._processes)}.log"
        with log.open("w") as file:
            process = psutil.Popen(
                [*COMMAND, *arguments], env=self.environment, cwd=self.folder, stdout=file, stderr=file
            )
        process.output = log.read_text
        self._processes.append(process)
        return process

    def serve(self, *arguments, command="serve"):
        """Returns once it can route. The process has a `url`."""
        port = free_port()
        process = self.start(command, "--port", str(port), *arguments)
        process.url = f"http://127.0.0.1:{port}"

        def healthy():
            assert process.poll() is None, process.output()
            with suppress(httpx.TransportError):
                return httpx.get(f"{process.url}/healthz", verify=False).is_success

        eventually(healthy, timeout_s=180)
        return process

    def client(self, process):
        key = self.run("key", "tests").stdout.strip()
        return httpx.Client(base_url=process.url, headers={"Authorization": f"Bearer {key}"}, timeout=60)

    def stop(self):
        running = [process for process in self._processes if process.poll() is None]
        for process in running:
            process.terminate()
        for process in running:
            process.wait(60)
