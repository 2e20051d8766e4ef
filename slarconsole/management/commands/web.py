import resource
import socket
from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management import BaseCommand

from slarconsole.server.serving import add_address_arguments, calm_garbage_collector, listen, web_commands
from slarconsole.server.supervisor import Supervisor
from slarconsole.server.web_server import web_server

OPEN_FILES = 65_536


def _allow_many_connections() -> None:
    """An open stream holds two sockets, and the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


class Command(BaseCommand):
    help = "Run only the web server, for a deployment with separate services."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        parser.add_argument("--fd", type=int, help=SUPPRESS)

    def handle(self, *args: Any, host: str, port: int, workers: int, fd: int | None, **options: Any) -> None:
        listener = listen(host, port) if fd is None else socket.socket(fileno=fd)
        if workers > 1:
            Supervisor(web_commands(listener, workers), shared_fds=[listener.fileno()]).run()
            return
        _allow_many_connections()
        server = web_server()
        calm_garbage_collector()
        server.run(sockets=[listener])
