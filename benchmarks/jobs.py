"""Times each background job on the same new work for every task, whatever the store already holds.

    python -m benchmarks.console_store 10000000 && python -m benchmarks.jobs    # on a filled DATABASE_URL
    SLAR_DATA_DIR=$(mktemp -d) python -m benchmarks.jobs --tasks 100            # on a new store

It adds decisions to the store, and its last step deletes some.
"""

import argparse
import os
import resource
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from random import Random
from statistics import median

import django
import numpy as np

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "slarconsole.settings")
django.setup()

from django.conf import settings  # noqa: E402

from benchmarks.history import simulated_config, simulated_request  # noqa: E402
from feedback.alerts.job import watch  # noqa: E402
from feedback.judge.job import judge  # noqa: E402
from feedback.learning.job import learn, retrain  # noqa: E402
from feedback.reporting.task_status import task_statuses  # noqa: E402
from feedback.settling.settle import settle  # noqa: E402
from feedback.upkeep.retention import BATCH, delete_expired  # noqa: E402
from routing import clock  # noqa: E402
from routing.config.apply import apply_config  # noqa: E402
from routing.config.schema import Config  # noqa: E402
from routing.log.records import write_records  # noqa: E402
from routing.models import ApiKey, Decision, Task  # noqa: E402
from routing.process.config_cache import load_config_cache  # noqa: E402
from slarconsole.storage.migrate import migrate_if_needed  # noqa: E402
from tests.support.visits import visits  # noqa: E402

ROUNDS = 5
REQUESTS = 400  # For each task, each round.


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=0, help="create this many first")
    options = parser.parse_args()
    migrate_if_needed()
    demo = simulated_config()
    if options.tasks:
        tasks = {f"task-{number}": demo.tasks["support"] for number in range(options.tasks)}
        apply_config(Config(models=demo.models, tasks=tasks), author="the benchmark")
    rng, engine_rng, key = Random(0), np.random.default_rng(0), ApiKey.issue("benchmark")[0]
    everything, config, times = list(Task.objects.all()), load_config_cache(), defaultdict(list)
    jobs: dict[str, Callable[[], object]] = {
        f"Settle {REQUESTS} decisions a task": settle,
        "Learn": learn,
        "Learn afresh": lambda: (retrain(everything), learn()),  # type: ignore[func-returns-value]
        "Watch for alerts": watch,
        "Judge, idle": judge,
        "Retention, idle": delete_expired,
        "Every task's status": lambda: task_statuses(everything),
        "A web process's refresh": lambda: load_config_cache(config),
    }
    for _ in range(ROUNDS):
        config, at = load_config_cache(config), clock.now() - timedelta(seconds=10)
        for live in config.live.values():
            requests = [simulated_request("support", rng) for _ in range(REQUESTS)]
            write_records(visits(live, requests, key.pk, at, rng, engine_rng))
        for name, job in jobs.items():
            times[name].append(milliseconds(job))

    before = Decision.objects.count()
    print(f"{before:,} decisions, {len(everything)} tasks\n\n| Job | ms |\n|---|---|")
    for name, measured in times.items():
        print(f"| {name} | {median(measured):,.0f} |")
    settings.DECISION_DAYS = 30
    took = milliseconds(lambda: delete_expired(budget_s=3))
    if deleted := before - Decision.objects.count():
        print(f"| Retention, deleting {BATCH:,} decisions | {took * BATCH / deleted:,.0f} |")
    print(f"| Peak memory, MiB | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} |")


if __name__ == "__main__":
    main()
