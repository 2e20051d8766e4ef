"""A real installation whose store this process also reads and fills, for the benchmarks of background work."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

import django
import numpy as np
import psutil

from benchmarks.contenders import cpu_s
from tests.support.processes import Installation, new_installation
from tests.support.waiting import eventually


@contextmanager
def opened_installation() -> Iterator[Installation]:
    """Embedded, or on a new database and Redis if DATABASE_URL and REDIS_URL are set. Django is set up on it."""
    with tempfile.TemporaryDirectory() as folder, new_installation(Path(folder)) as installation:
        os.environ.update(installation.environment, DJANGO_SETTINGS_MODULE="slarconsole.settings")
        django.setup()
        from slarconsole.storage.migrate import migrate_if_needed

        migrate_if_needed()
        yield installation


def add_tasks(prefix: str, count: int, **settings: Any) -> list[str]:
    from benchmarks.history import simulated_config
    from routing.config.apply import apply_config
    from routing.config.schema import Config

    demo = simulated_config(support=settings)
    tasks = {f"{prefix}-{number}": demo.tasks["support"] for number in range(count)}
    apply_config(Config(models=demo.models, tasks=tasks), author="the benchmark")
    return list(tasks)


def traffic(slugs: Sequence[str], requests: int) -> Iterator[list[Any]]:
    """For each task, the records of that many simulated requests whose feedback wait is over."""
    from benchmarks.history import simulated_request
    from routing import clock
    from routing.models import ApiKey
    from routing.process.config_cache import load_config_cache
    from tests.support.visits import visits

    rng, engine_rng, config = Random(0), np.random.default_rng(0), load_config_cache()
    key = ApiKey.objects.first() or ApiKey.issue("benchmark")[0]
    for slug in slugs:
        asked = [simulated_request("support", rng) for _ in range(requests)]
        yield visits(config.live[slug], asked, key.pk, clock.now() - timedelta(seconds=10), rng, engine_rng)


def wait_until_quiet() -> None:
    from feedback import leases
    from feedback.models import Lease
    from routing import clock

    def quiet() -> bool:
        running = Lease.objects.filter(leased_until__isnull=False)
        return not (leases.oldest_due(clock.now()) or leases.due(clock.now()).exists() or running.exists())

    eventually(quiet, timeout_s=600, every_s=0.5)


def total_cpu_s(processes: Sequence[psutil.Process]) -> float:
    return sum(map(cpu_s, processes))
