"""Replays a folder of workloads under each kind of feedback, and prints the cost and how often the target held.

python -m benchmarks.workloads FOLDER [--policy slarouter] [--no-trials] [--warm-start 300] [--max-drop 5%]
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from benchmarks.replays import (
    HELD_WITHIN,
    best_mix_cost,
    covers,
    load_folder,
    margin,
    parser,
    print_table,
    runs_of,
    safe_start,
    with_pool,
)
from routing.config.percentages import parse_drop
from routing.engine.inputs import USUAL_LEVEL
from routing.replay.simulation import POLICIES, simulate
from routing.replay.workload import Workload
from routing.replay.world import FEEDBACK

HEADER = (
    *("Feedback", "All in", "Held", "Models", "Trials", "Judge", "Safe start", "Mean margin", "Over 5 under"),
    *("Covered", "Widest", "Audited", "Any divergence", "Safe model alone", "Under it", "At most 6 under"),
    "Replaced",
)


@dataclass(frozen=True)
class Result:
    workload: str
    all_in: float  # This and the next four are over the cost of the best fixed mix.
    models: float
    trials: float
    judge: float
    safe_alone: float
    safe_start: bool
    margin: float
    drop: float  # Under the safe model's satisfaction on the same requests.
    covered: bool
    half_width: float
    audited: float
    replaced: float
    diverged: bool


def measure(workloads: dict[str, Workload], options: argparse.Namespace, **setting: Any) -> Iterator[Result]:
    """`setting` is passed to `simulate`."""
    best = {name: best_mix_cost(workload) for name, workload in workloads.items()}
    for name, workload, seed in runs_of(workloads, options):
        run, safe = simulate(workload, requests=options.requests, seed=seed, **setting), workload.terms.safe
        costs = run.all_in, run.cost, run.trial_cost, run.judge_cost, workload.cost[run.row, safe]
        all_in, models, trials, judge, safe_alone = (float(each.mean()) / best[name] for each in costs)
        drop = float(workload.trace.scores[run.row, safe].mean()) - run.satisfaction
        yield Result(
            *(name, all_in, models, trials, judge, safe_alone),
            safe_start=safe_start(run, workload),
            margin=margin(run) if workload.terms.max_drop is None else workload.terms.max_drop - drop,
            drop=drop,
            covered=covers(run),
            half_width=((run.assessment.high or 1) - (run.assessment.low or 0)) / 2,
            audited=float(run.audit.mean()),
            replaced=float(run.replaced.mean()),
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
    held = fmean(result.margin >= -HELD_WITHIN for result in results)
    return [f"{geometric_mean(result.all_in for result in results):.2f}", f"{held:.0%}"]


def summary(feedback: str, results: Sequence[Result]) -> list[str]:
    return [
        f"`{feedback}`",
        *cost_and_held(results),
        f"{geometric_mean(result.models for result in results):.2f}",
        f"{fmean(result.trials for result in results):.2f}",
        f"{fmean(result.judge for result in results):.2f}",
        f"{fmean(result.safe_start for result in results):.0%}",
        f"{100 * fmean(result.margin for result in results):+.1f}",
        f"{fmean(result.margin < -0.05 for result in results):.1%}",
        f"{fmean(result.covered for result in results):.0%}",
        f"±{100 * max(result.half_width for result in results):.1f}",
        f"{fmean(result.audited for result in results):.1%}",
        f"{fmean(result.diverged for result in results):.1%}",
        f"{geometric_mean(result.safe_alone for result in results):.1f}",
        f"{100 * fmean(result.drop for result in results):.1f}",
        f"{fmean(result.drop <= 0.06 for result in results):.0%}",
        f"{fmean(result.replaced for result in results):.0%}",
    ]


def print_by_workload(results: dict[str, list[Result]]) -> None:
    def cell(rows: list[Result], name: str) -> str:
        return " / ".join(cost_and_held([each for each in rows if each.workload == name]))

    names = dict.fromkeys(each.workload for rows in results.values() for each in rows)
    print_table(
        ["Workload", *(f"`{kind}`" for kind in results)],
        ([f"`{name}`", *(cell(rows, name) for rows in results.values())] for name in names),
    )


def main() -> None:
    arguments = parser(__doc__, seeds=30)
    arguments.add_argument("--policy", choices=POLICIES, default="sla")
    arguments.add_argument("--feedback", nargs="+", choices=FEEDBACK, default=list(FEEDBACK))
    arguments.add_argument(
        "--other-pools", type=int, default=0, help="replay this many random pools and targets instead"
    )
    arguments.add_argument("--no-trials", action="store_true")
    arguments.add_argument("--warm-start", type=int, default=0)
    arguments.add_argument("--max-drop", type=parse_drop, help="in place of each workload's target")
    options = arguments.parse_args()
    workloads = load_folder(options.folder)
    if options.other_pools:
        workloads = other_pools(workloads, options.other_pools, options.first_seed)
    for name, workload in workloads.items():
        terms = replace(workload.terms, trials=not options.no_trials)
        if options.max_drop is not None:
            terms = replace(terms, target=USUAL_LEVEL, max_drop=options.max_drop)
        workloads[name] = replace(workload, terms=terms)
    results: dict[str, list[Result]] = {}
    run = partial(measure, workloads, options, policy=options.policy, warm_start=options.warm_start)
    print_table(
        HEADER, (summary(kind, results.setdefault(kind, list(run(feedback=kind)))) for kind in options.feedback)
    )
    print_by_workload(results)


if __name__ == "__main__":
    main()
