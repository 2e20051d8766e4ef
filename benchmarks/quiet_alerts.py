"""Counts the alerts that healthy traffic raises, through the real pipeline with the clock moved.

    python -m benchmarks.quiet_alerts TRACE CONFIG [--seeds 0 1 2] [--days 12]

Each seed starts four tasks cold in a new embedded store. Nights are nearly empty, weekends are quiet, and reviewers
keep office hours. An alert is listed with the true satisfaction so far, which tells whether it was deserved.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from statistics import fmean

import django

from routing.config.schema import read_config
from routing.replay.workload import Workload, load_workload
from slarconsole.demo.recorded import Answer, Request, recorded_requests

START = datetime(2026, 6, 24, 9, tzinfo=UTC)  # A Wednesday, and a month ends within the run.
TASKS = ("steady", "idle-after-two-days", "rollout-0", "target-raised")
RAISED_BY, RAISED_ON_DAY = 0.05, 5
BUSY_HOUR_REQUESTS = 80


def requests_in_hour(at: datetime) -> int:
    if not 7 <= at.hour < 22:
        return int(at.hour % 3 == 0)
    return BUSY_HOUR_REQUESTS // (1 if at.weekday() < 5 else 4)


def scored(requests: Iterator[Request], slug: str, scores: list[float]) -> Iterator[Request]:
    for request in requests:

        def answer(model: str, request: Request = request) -> Answer:
            given = request.answer(model)
            scores.append(given.score)
            return given

        yield replace(request, task=slug, answer=answer)


def set_up(config_path: Path, workload: Workload) -> None:
    from django.core.management import call_command

    from routing.config.apply import apply_config

    call_command("flush", interactive=False)
    config = read_config(config_path)
    task = config.tasks[workload.task]
    edits = {"rollout-0": {"rollout": 0.0}, "target-raised": {"target": round(workload.target - RAISED_BY, 4)}}
    tasks = {slug: task.model_copy(update=edits.get(slug)) for slug in TASKS}
    apply_config(config.model_copy(update={"tasks": tasks}), author="the benchmark")


def run(workload: Workload, seed: int, days: int) -> None:
    from feedback.models import Alert
    from routing import clock
    from routing.clock import move_clock
    from routing.models import Task
    from tests.support.traffic import Traffic

    move_clock(START)
    traffic, scores, seen = Traffic(seed), {slug: list[float]() for slug in TASKS}, list[int]()
    streams = {slug: scored(recorded_requests(workload, Random(f"{seed}{slug}")), slug, scores[slug]) for slug in TASKS}
    for hour in range(24 * days):
        now = clock.now()
        if hour == 24 * RAISED_ON_DAY:
            Task.objects.filter(slug="target-raised").update(target=workload.terms.target)
        for slug in TASKS:
            if slug != "idle-after-two-days" or hour < 48:
                traffic.send(streams[slug], requests_in_hour(now))
        if now.weekday() < 5 and 9 <= now.hour < 17:
            traffic.review()
        traffic.wait(hours=1)
        for alert in Alert.objects.exclude(pk__in=seen):
            seen.append(alert.pk)
            own = scores[str(alert.task)]
            print(f"  {alert.title} (request {len(own):,}, truly {fmean(own):.1%}): {alert.paragraphs[0][1]}")
    print(f"Seed {seed}: {len(seen)} alerts in {sum(map(len, scores.values())):,} requests", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("config", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--days", type=int, default=12)
    options = parser.parse_args()
    workload = load_workload(options.trace, options.config)
    with tempfile.TemporaryDirectory() as store:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="slarconsole.settings", SLAR_DATA_DIR=store, DATABASE_URL="", SLAR_ALERT_URLS=""
        )
        django.setup()
        from slarconsole.storage.migrate import migrate_if_needed

        migrate_if_needed()
        for seed in options.seeds:
            set_up(options.config, workload)
            run(workload, seed, options.days)


if __name__ == "__main__":
    main()
