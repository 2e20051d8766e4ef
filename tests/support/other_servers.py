"""Other projects' servers, each named by the path of its program in an environment of its own."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.processes import Process, free_port
from tests.support.waiting import eventually


def program(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a program")
    return Path(os.environ[variable]).absolute()


@contextmanager
def serving(command, folder, **options):
    port = free_port()
    server = Process([*command, "--host", "127.0.0.1", "--port", str(port)], folder / "server.log", **options)

    def ready():
        assert server.poll() is None, server.output()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    try:
        eventually(ready, timeout_s=300)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
