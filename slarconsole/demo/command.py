"""`slarconsole demo`: the real service in a throwaway store, with simulated users."""

import argparse
import os
import secrets
import signal
import socket
import sys
import tempfile

import django
from django.core.management import CommandError
from rich.console import Console
from rich.progress import Progress

from routing.config.input_files import InputError
from routing.config.schema import read_config
from routing.replay.workload import load_workload
from slarconsole.server.serving import add_address_arguments, address_of, listen, serve

OPERATOR = "demo"
# A demo must never write to the real store or page real people.
REAL_SETTINGS = ("DATABASE_URL", "REDIS_URL", "SLAR_ALERT_URLS", "SLAR_PUBLIC_URL", "SLAR_SECRET_KEY")


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="slarconsole demo", description=__doc__)
    add_address_arguments(parser)
    parser.add_argument("--trace", metavar="FILE", help="send this recorded trace instead of made-up traffic")
    parser.add_argument("--config", metavar="FILE", help="the trace's models and task")
    parser.add_argument("--task", help="which task, where the configuration has several")
    options = parser.parse_args(argv)
    if bool(options.trace) != bool(options.config):
        parser.error("--trace and --config go together")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the store is removed then too.
    try:
        with listen(options.host, options.port) as listener, tempfile.TemporaryDirectory(prefix="slar-demo-") as store:
            for name in REAL_SETTINGS:
                os.environ.pop(name, None)
            os.environ.update(SLAR_DATA_DIR=store, SLAR_SIMULATED="true")
            _run(options, listener)
    except (CommandError, InputError) as error:
        print(f"slarconsole demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass
    return 0


def _run(options: argparse.Namespace, listener: socket.socket) -> None:
    recorded = []
    if options.trace:
        recorded = [options.trace, options.config, load_workload(options.trace, options.config, options.task).task]
    django.setup()
    from django.contrib.auth.models import User
    from django.db import connection

    from routing.config.apply import apply_config
    from routing.models import ApiKey
    from slarconsole.demo import history
    from slarconsole.storage.migrate import migrate_if_needed

    migrate_if_needed()
    password = secrets.token_urlsafe(9)
    User.objects.create_superuser(OPERATOR, password=password)
    key, os.environ["SLAR_DEMO_KEY"] = ApiKey.issue("simulated users")
    if recorded:
        apply_config(read_config(options.config), author=history.AUTHOR)
    else:
        with Progress(console=Console(stderr=True), transient=True) as progress:
            week = progress.add_task("Simulating a week of traffic", total=history.HOURS // history.HOURS_PER_STEP)
            history.write_history(key.pk, step_done=lambda: progress.advance(week))

    url = address_of(listener)
    made_up = (
        "The answers are recorded; the users' feedback is" if recorded else "Its models, users and feedback are all"
    )
    print(
        f"SLAR Console demo. {made_up} simulated, and no real model is called.\n\n"
        f"  Console   {url}/\n  Username  {OPERATOR}\n  Password  {password}\n"
        f"  API key   {ApiKey.issue('visitor')[1]}\n\n"
        "Ctrl-C stops it and removes its data.",
        flush=True,
    )
    connection.close()
    serve(
        listener, options.workers, {"users": (sys.executable, "-P", "-m", "slarconsole.demo.traffic", url, *recorded)}
    )
