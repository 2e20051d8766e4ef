"""Replays a folder of workloads under each kind of feedback, and prints the cost and how often the target held.

python -m benchmarks.workloads FOLDER [--policy slarouter] [--other-pools 21]
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.replays import (
    HELD_WITHIN,
    best_mix_cost,
    covers,
    load_folder,
    margin,
    parser,
    print_table,
    trials,
    with_pool,
)
from routing.replay.simulation import POLICIES, simulate
from routing.replay.workload import Workload
from routing.replay.world import FEEDBACK

HEADER = (
    *("Feedback", "Cost", "Held", "Mean margin", "Over 5 under", "Covered", "Width"),
    *("Audited", "Any divergence", "Cost / held, unrepeated traces"),
)


@dataclass(frozen=True)
class Result:
    workload: str
    repeated: bool  # The trace is shorter than the run.
    cost: float  # Over the best fixed mix's.
    margin: float
    covered: bool
    width: float
    audited: float
    diverged: bool


def measure(workloads: dict[str, Workload], feedback: str, options: argparse.Namespace) -> Iterator[Result]:
    best = {name: best_mix_cost(workload) for name, workload in workloads.items()}
    for name, workload, seed in trials(workloads, options):
        run = simulate(workload, policy=options.policy, feedback=feedback, requests=options.requests, seed=seed)
        yield Result(
            workload=name,
            repeated=len(workload.trace) < options.requests,
            cost=float(run.cost.mean()) / best[name],
            margin=margin(run),
            covered=covers(run),
            width=(run.assessment.high or 1) - (run.assessment.low or 0),
            audited=float(run.audit.mean()),
            diverged=any(step.divergences for step in run.timeline),
        )


def other_pools(workloads: dict[str, Workload], count: int, seed: int) -> dict[str, Workload]:
    """Random parts of the pools, each with a random target that its cheapest model misses and its best one meets."""
    rng, found = np.random.default_rng(seed), dict[str, Workload]()
    for name, workload in islice(cycle(workloads.items()), 100 * count):
        size = len(workload.terms.pool)
        models = sorted(rng.choice(size, rng.integers(min(3, size), size + 1), replace=False).tolist())
        scores = workload.trace.scores[:, models].mean(axis=0)
        low, high = scores[workload.cost[:, models].mean(axis=0).argmin()] + 0.01, scores.max() - 0.03
        if low < high and len(found) < count:
            target = round(rng.uniform(low, high), 3)
            found[f"{name} {models} {target}"] = with_pool(workload, models, target)
    return found


def cost_and_held(results: Sequence[Result]) -> list[str]:
    if not results:
        return ["–"]
    held = fmean(result.margin >= -HELD_WITHIN for result in results)
    return [f"{geometric_mean(result.cost for result in results):.2f}", f"{held:.0%}"]


def summary(feedback: str, results: Sequence[Result]) -> list[str]:
    return [
        f"`{feedback}`",
        *cost_and_held(results),
        f"{100 * fmean(result.margin for result in results):+.1f}",
        f"{fmean(result.margin < -0.05 for result in results):.1%}",
        f"{fmean(result.covered for result in results):.0%}",
        f"{100 * fmean(result.width for result in results):.2f}",
        f"{fmean(result.audited for result in results):.1%}",
        f"{fmean(result.diverged for result in results):.1%}",
        " / ".join(cost_and_held([result for result in results if not result.repeated])),
    ]


def main() -> None:
    arguments = parser(__doc__, seeds=30)
    arguments.add_argument("--policy", choices=POLICIES, default="sla")
    arguments.add_argument("--feedback", nargs="+", choices=FEEDBACK, default=list(FEEDBACK))
    arguments.add_argument(
        "--other-pools", type=int, default=0, help="replay this many random pools and targets instead"
    )
    options = arguments.parse_args()
    workloads = load_folder(options.folder)
    if options.other_pools:
        workloads = other_pools(workloads, options.other_pools, options.first_seed)
    results: dict[str, list[Result]] = {}
    print_table(
        HEADER,
        (summary(kind, results.setdefault(kind, list(measure(workloads, kind, options)))) for kind in options.feedback),
    )
    print_table(
        ["Workload", *(f"`{kind}`" for kind in results)],
        (
            [
                f"`{name}`",
                *(" / ".join(cost_and_held([r for r in rows if r.workload == name])) for rows in results.values()),
            ]
            for name in workloads
        ),
    )


if __name__ == "__main__":
    main()
