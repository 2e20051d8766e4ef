"""Runs the whole service on one machine: web processes on one socket, a Celery worker and beat."""

import gc
import os
import socket
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence

from django.core.management import CommandError

from slarconsole.server.supervisor import Supervisor

SLARCONSOLE = (sys.executable, "-P", "-m", "slarconsole")  # -P: a folder named "routing" here must not shadow ours.


def _between(lowest: int, highest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not lowest <= int(text) <= highest:
            raise ArgumentTypeError(f"{text} is not between {lowest} and {highest}")
        return int(text)

    return whole_number


def calm_garbage_collector() -> None:
    """Call once the code is loaded. By default, each batch of rows makes Python walk every object of every library."""
    gc.freeze()


def add_address_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=_between(0, 65535), default=8000)
    parser.add_argument("--workers", type=_between(1, 256), default=1, help="web processes (default: 1)")


def listen(host: str, port: int) -> socket.socket:
    """Bound once and shared, so that connections wait rather than fail while a web process is restarted."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise CommandError(f"Cannot listen on {host}:{port}: {cause}. Choose another with --host or --port.") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def web_commands(listener: socket.socket, workers: int) -> dict[str, Sequence[str]]:
    return {f"web {number}": (*SLARCONSOLE, "web", "--fd", str(listener.fileno())) for number in range(1, workers + 1)}


def serve(listener: socket.socket, workers: int) -> None:
    os.environ["SLAR_SERVED_AT"] = address_of(listener)
    commands = web_commands(listener, workers) | {name: (*SLARCONSOLE, name) for name in ("worker", "beat")}
    Supervisor(commands, shared_fds=[listener.fileno()]).run()
