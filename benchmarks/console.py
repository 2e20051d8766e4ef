"""Times every page and chart call of the console on Postgres, with 1 million and with 10 million decisions.

    DATABASE_URL=postgres://localhost/postgres python -m benchmarks.console

It makes a database for each size on that server (about 13 GB together) and drops them at the end. Each is served by
a real web process. Requests go to the two in turn, so that whatever else the machine is doing slows both alike.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from itertools import count
from pathlib import Path
from random import Random
from urllib.parse import urlencode

import httpx
import numpy as np
import psycopg

from tests.support.processes import Installation, new_database

PASSWORD = "only-for-the-benchmark"
TASK = "/tasks/support"  # It has half of the decisions.
MODELS = ("sim-nano", "sim-small", "sim-medium", "sim-large")
FEEDBACK = ("complaint", "praise", "silent", "audited", "rejected", "failed")
SHARES = (1, 10, 10_000, 0)  # Users and customers with a half, 1%, 0.01% and none of the decisions.

Calls = dict[str, Callable[[], str]]


@contextmanager
def signed_in(database_url: str) -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        installation = Installation(Path(folder), DATABASE_URL=database_url, DJANGO_SUPERUSER_PASSWORD=PASSWORD)
        cleanup.callback(installation.stop)
        name = Path(folder).name
        installation.run("createsuperuser", "--no-input", "--username", name, "--email", "operator@example.com")
        client = cleanup.enter_context(httpx.Client(base_url=installation.serve(command="web").url, timeout=120))
        token = client.get("/login/").cookies["csrftoken"]
        client.post("/login/", data={"username": name, "password": PASSWORD, "csrfmiddlewaretoken": token})
        yield client


def calls_for(database_url: str, rng: Random) -> tuple[int, Calls]:
    """The number of decisions, and what makes each call's path. Log pages ask for other rows every time."""
    with psycopg.connect(database_url) as database:
        [(decisions, last)] = database.execute("SELECT count(*), max(created_at) FROM feedback_settlement")
        sample = "SELECT id FROM routing_decision TABLESAMPLE SYSTEM (1) WHERE reference IS NOT NULL"
        ids = [str(row[0]) for row in database.execute(sample)]

    def ending(**length: int) -> str:  # The store has stood still since it was filled, so "the last hour" is emptying.
        return urlencode({"start": (last - timedelta(**length)).isoformat(), "end": last.isoformat()})

    ranges = {"15m": ending(minutes=15), "1h": ending(hours=1)}
    ranges |= {name: f"range={name}" for name in ("6h", "24h", "7d", "30d", "90d")}
    fixed = {
        "Overview": "/",
        **{f"Task page, {name}": f"{TASK}/?{query}" for name, query in ranges.items()},
        **{f"Charts, {name}": f"{TASK}/charts/?{query}" for name, query in ranges.items()},
        "Planner": f"{TASK}/planner/",
        "Review, all tasks": "/review/",
        "Review queue": f"{TASK}/review/",
        "Report, this month": "/report/",
        "Report, 100 days as CSV": f"/report.csv?start={last - timedelta(days=100):%F}",
        "System": "/system/",
        "Alerts": "/alerts/",
        "Decisions, newest": "/decisions/",
    }
    turn = count()

    def filtered() -> str:
        at = next(turn)
        model, feedback = MODELS[at % len(MODELS)], FEEDBACK[at // len(MODELS) % len(FEEDBACK)]
        return f"/decisions/?model={model}&feedback={feedback}&before={rng.choice(ids)}"

    return decisions, {name: path.__str__ for name, path in fixed.items()} | {
        "Decisions, any page": lambda: f"/decisions/?before={rng.choice(ids)}",
        "Decisions by feedback": lambda: f"/decisions/?feedback={rng.choice(FEEDBACK)}&before={rng.choice(ids)}",
        "Decisions by model": lambda: f"/decisions/?model={rng.choice(MODELS)}&before={rng.choice(ids)}",
        "Decisions by both": filtered,
        "Decisions by user": lambda: f"/decisions/?user=user-{rng.choice(SHARES)}&before={rng.choice(ids)}",
        "Decisions by tag": lambda: f"/decisions/?tag=customer=customer-{rng.choice(SHARES)}&before={rng.choice(ids)}",
        "Decisions by conversation": lambda: f"/decisions/?conversation=chat-{rng.randrange(16**5):05x}",
        "Decisions by tag and both": lambda: f"{filtered()}&tag=customer=customer-{rng.choice(SHARES)}",
        "Decision": lambda: f"/decisions/{rng.choice(ids)}/",
        "Decision by reference": lambda: f"/decisions/?q=message-{rng.choice(ids)}",
    }


def milliseconds(client: httpx.Client, path: str) -> float:
    began = time.perf_counter()
    reply = client.get(path, follow_redirects=True).raise_for_status()
    assert reply.url.path != "/login/"
    return 1000 * (time.perf_counter() - began)


def measure(database_urls: list[str], requests: int) -> None:
    with ExitStack() as cleanup:
        clients = [cleanup.enter_context(signed_in(url)) for url in database_urls]
        sizes, calls = zip(*(calls_for(url, Random(0)) for url in database_urls), strict=True)
        print("| Call |", *(f"{size:,}: p50 | p95 |" for size in sizes), "Ratio of p95 |")
        for name in calls[0]:
            turns = [(client, own[name]) for client, own in zip(clients, calls, strict=True)]
            times = np.array([[milliseconds(client, path()) for client, path in turns] for _ in range(requests + 1)])
            p50, p95 = np.percentile(times[1:], (50, 95), axis=0)  # The first request compiles the templates.
            cells = (f"{middle:.0f} | {slow:.0f} |" for middle, slow in zip(p50, p95, strict=True))
            print(f"| {name} |", *cells, f"{p95[-1] / p95[0]:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--decisions", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--requests", type=int, default=48, help="for each call and size")
    parser.add_argument("--filled", nargs="+", metavar="URL", help="time databases that console_store has filled")
    options = parser.parse_args()
    if not (options.filled or os.environ.get("DATABASE_URL")):
        parser.error("set DATABASE_URL to a Postgres server on which databases may be created")
    with ExitStack() as cleanup:
        urls = options.filled or []
        for decisions in [] if options.filled else options.decisions:
            urls.append(cleanup.enter_context(new_database(os.environ["DATABASE_URL"])))
            own = {"DATABASE_URL": urls[-1], "SLAR_DATA_DIR": cleanup.enter_context(tempfile.TemporaryDirectory())}
            command = [sys.executable, "-m", "benchmarks.console_store", str(decisions)]
            subprocess.run(command, env=os.environ | own, check=True)
        measure(urls, options.requests)


if __name__ == "__main__":
    main()
