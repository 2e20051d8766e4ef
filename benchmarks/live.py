"""Sends a recorded trace over HTTP to a real `slarconsole serve`, and sets the result beside replay's.

    python -m benchmarks.live TRACE CONFIG [--seeds 0 1 2] [--workers 2]

Each seed gets a new store: embedded, or a new database on the server that DATABASE_URL names.
"""

import argparse
import asyncio
import tempfile
import time
import tomllib
from itertools import islice
from pathlib import Path
from random import Random
from statistics import fmean, median

import tomli_w

from benchmarks.serving import table
from routing.replay.references import references
from routing.replay.simulation import simulate
from routing.replay.workload import Workload, load_workload
from slarconsole.demo.recorded import Answer, Request, Users, recorded_requests
from tests.support.processes import new_installation
from tests.support.waiting import eventually

FEEDBACK_WAIT_S = 2
REPLAY_SEEDS = 15


def live_run(workload: Workload, options: argparse.Namespace, seed: int) -> tuple[float, ...]:
    """True satisfaction, the settled estimate with its interval, and the mean cost."""
    configuration = tomllib.loads(options.config.read_text())
    configuration["tasks"][workload.task]["feedback_wait_s"] = FEEDBACK_WAIT_S
    rng, scores = Random(seed), list[float]()

    def served(request: Request, model: str, answer: Answer) -> None:
        scores.append(answer.score)

    with tempfile.TemporaryDirectory() as folder, new_installation(Path(folder)) as installation:
        installation.apply(tomli_w.dumps(configuration))
        server = installation.serve("--workers", str(options.workers))
        api = installation.client(server)
        users = Users(server.url, api.headers["Authorization"].removeprefix("Bearer "), rng)
        requests = islice(recorded_requests(workload, rng), options.requests)
        asyncio.run(users.send(requests, per_second=options.rate, served=served))
        if users.errors:
            raise SystemExit(f"{users.errors} requests failed:\n{server.output()}")
        time.sleep(FEEDBACK_WAIT_S + 3)
        eventually(lambda: api.get(f"/api/v1/tasks/{workload.task}").json()["requests"] == options.requests)
        task = api.get(f"/api/v1/tasks/{workload.task}").json()
    return fmean(scores), *task["satisfaction"].values(), task["cost_usd"] / options.requests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("config", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--rate", type=float, default=50, help="requests a second")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    workload = load_workload(options.trace, options.config)
    if (mix := references(workload).best_fixed_mix) is None:
        raise SystemExit("No mix of these models reaches the target.")

    print(f"Target {workload.terms.target:.1%}")
    table("Run", "True satisfaction", "Settled estimate", "Cost")
    runs = []

    def show(name: str, truth: float, estimate: float, low: float, high: float, cost: float) -> None:
        print(
            f"| {name} | {truth:.1%} | {estimate:.1%} ({low:.1%} to {high:.1%}) | {cost / mix.cost:.2f} |", flush=True
        )

    for seed in options.seeds:
        runs.append(live_run(workload, options, seed))
        show(f"Live, seed {seed}", *runs[-1])
    show("Live, median", *map(median, zip(*runs, strict=True)))
    replays = [simulate(workload, requests=options.requests, seed=seed) for seed in range(REPLAY_SEEDS)]
    truth, cost = median(run.satisfaction for run in replays), median(run.cost.mean() for run in replays)
    print(f"| Replay, median of {REPLAY_SEEDS} | {truth:.1%} | | {cost / mix.cost:.2f} |")


if __name__ == "__main__":
    main()
