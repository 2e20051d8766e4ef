"""How often the target planner's forecast comes true.

    python -m benchmarks.planner FOLDER [--seeds 10]

FOLDER holds a folder for each trace, with trace.jsonl.gz and a configuration file for each workload. After 10,000
requests the planner forecasts the cost of a target 2 points lower or higher. The target is then edited to that, and
the forecast is set against the cost of the next 10,000 requests.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from routing.engine.assessment import assess
from routing.engine.inputs import Terms
from routing.engine.planner import Plan, Point, plan
from routing.replay.ledger import Ledger
from routing.replay.scenario import Change, Scenario
from routing.replay.simulation import POLICIES, Product, simulate
from routing.replay.workload import Workload, load_workload

BEFORE = 10_000
AFTER = 10_000
STEP = 0.02
TOLERANCE = 0.25


@dataclass(frozen=True)
class PlannedEdit:
    forecast: Point | None  # None while the task is unverified.
    cost: float


def trial(workload: Workload, target: float, seed: int, feedback: str) -> PlannedEdit:
    plans: list[Plan | None] = []

    class Planning(Product):
        def __init__(self, terms: Terms, ledger: Ledger, rng: np.random.Generator) -> None:
            super().__init__(terms, ledger, rng)
            self.log = ledger

        def learn(self, terms: Terms) -> None:
            super().learn(terms)
            if self.log.count == BEFORE and not plans:  # The first time is before the edit.
                plans.append(plan(self.state, replace(terms, target=target), self.log, assess(self.log.window)))

    edit = Scenario(change=[Change(at=BEFORE, target=target)])
    with patch.dict(POLICIES, sla=Planning):
        run = simulate(workload, feedback=feedback, requests=BEFORE + AFTER, seed=seed, scenario=edit)
    return PlannedEdit(plans[0].today if plans[0] else None, float(run.cost[BEFORE:].mean()))


def summary(name: str, trials: Sequence[PlannedEdit]) -> str:
    made = np.array([(t.forecast.cost, t.forecast.low, t.forecast.high, t.cost) for t in trials if t.forecast])
    if not len(made):
        return f"| {name} | 0 of {len(trials)} | | | |"
    forecast, low, high, cost = made.T
    close, covered = np.mean(np.abs(forecast / cost - 1) <= TOLERANCE), np.mean((low <= cost) & (cost <= high))
    return f"| {name} | {len(made)} of {len(trials)} | {close:.0%} | {np.median(forecast / cost):.2f} | {covered:.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--feedback", default="complaints")
    options = parser.parse_args()
    configs = sorted(options.folder.glob("*/*.toml"))
    if not configs:
        parser.error(f"{options.folder} has no folder with a configuration file in it")
    print(
        "| Workload | Forecasts | Within 25% | Median forecast / cost | Cost inside the interval |\n" + "|---" * 5 + "|"
    )
    everything = []
    for config in configs:
        workload = load_workload(config.parent / "trace.jsonl.gz", config)
        trials = [
            trial(workload, round(workload.terms.target + step, 2), seed, options.feedback)
            for step in (-STEP, STEP)
            for seed in range(options.first_seed, options.first_seed + options.seeds)
        ]
        everything += trials
        print(summary(f"{config.parent.name}/{config.stem}", trials), flush=True)
    print(summary("All", everything))


if __name__ == "__main__":
    main()
