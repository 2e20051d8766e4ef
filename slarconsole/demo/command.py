"""`slarconsole demo`: the real service in a throwaway store, with simulated providers and users."""

import argparse
import os
import secrets
import signal
import socket
import sys
import tempfile
from concurrent.futures import Future
from random import Random

import django
from django.core.management import CommandError
from rich.console import Console
from rich.progress import Progress

from routing.config.input_files import InputError
from routing.config.schema import read_config
from routing.replay.workload import load_workload
from slarconsole.demo.background import Background
from slarconsole.demo.recorded import Users, recorded_requests
from slarconsole.demo.world import World
from slarconsole.server.serving import add_address_arguments, address_of, calm_garbage_collector, listen, serve

OPERATOR = "demo"
# A demo must never write to the real store or page real people.
REAL_SETTINGS = ("DATABASE_URL", "REDIS_URL", "SLAR_ALERT_URLS", "SLAR_PUBLIC_URL", "SLAR_SECRET_KEY")
RECORDED_PER_SECOND = 50
STORY = """\
A week of traffic has gone through the gateway, and more is on its way. The tasks:

  support   began on its safe model, tried the others, and now saves
  agent     calls tools, and each whole loop counts as one answer
  invoices  is a cascade: it replaces the drafts that its cheap model is unsure of

From now, sim-small gives worse answers in support. Watch Alerts to see that caught.
The simulated provider's own bill, to check the report by: {provider_url}/bill

"""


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
    workload = load_workload(options.trace, options.config, options.task) if options.trace else None
    django.setup()
    from django.contrib.auth.models import User
    from django.db import connection

    from routing.config.apply import apply_config
    from routing.models import ApiKey
    from slarconsole.demo import history
    from slarconsole.storage.migrate import migrate_if_needed

    calm_garbage_collector()
    migrate_if_needed()
    password = secrets.token_urlsafe(9)
    User.objects.create_superuser(OPERATOR, password=password)
    key, url, background = ApiKey.issue("simulated users")[1], address_of(listener), Background()
    if workload:
        apply_config(read_config(options.config), author=history.AUTHOR)
        requests = recorded_requests(workload, Random())
        traffic = Users(url, key, Random()).send(requests, per_second=RECORDED_PER_SECOND)
        about, story = "The answers are recorded; the users' feedback is", ""
    else:
        world = World(key)
        provider_url = background.run(world.provider.start())
        with Progress(console=Console(stderr=True), transient=True) as progress:
            week = progress.add_task("Sending a simulated week through the gateway", total=history.ROUNDS[-1])
            history.write_history(
                world.applications, provider_url, background, lambda hours: progress.update(week, completed=hours)
            )
        traffic = world.live(url)
        about, story = "Its models, judge, users and reviewers are all", STORY.format(provider_url=provider_url)
    print(
        f"SLAR Console demo. {about} simulated, and no real model is called.\n\n"
        f"  Console   {url}/\n  Username  {OPERATOR}\n  Password  {password}\n"
        f"  API key   {ApiKey.issue('visitor')[1]}\n\n{story}"
        "Ctrl-C stops it and removes its data.",
        flush=True,
    )
    connection.close()
    background.start(traffic).add_done_callback(Future.result)  # So that a fault in it is logged.
    serve(listener, options.workers)
