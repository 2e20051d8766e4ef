"""How soon a degraded model is named. False alarms are a column of `benchmarks.workloads`.

python -m benchmarks.divergence FOLDER [--points 20 10 5]
"""

import argparse
from collections import Counter
from math import inf
from statistics import fmean, median

import numpy as np

from benchmarks.replays import load_folder, parser, print_table, runs_of
from routing.replay.scenario import Change, Scenario
from routing.replay.simulation import Run, simulate
from routing.replay.workload import Workload

IN_TIME = 1_200  # The model's own requests.


def detection(run: Run, workload: Workload, at: int) -> tuple[float, str | None]:
    """The most used model's own requests from `at` until it was named, and the cause that was last given."""
    model = int(np.bincount(run.model[:at]).argmax())
    named = [
        (step.requests, divergence.cause)
        for step in run.timeline
        for divergence in step.divergences
        if divergence.model_key == workload.trace.models[model] and divergence.raised_at > at
    ]
    return (int((run.model[at : named[0][0]] == model).sum()), named[-1][1]) if named else (inf, None)


def measure(workloads: dict[str, Workload], feedback: str, points: float, options: argparse.Namespace) -> list[str]:
    at = options.requests // 2
    scenario = Scenario(change=[Change(at=at, loses_points=points)])
    found = [
        detection(simulate(each, feedback=feedback, requests=options.requests, seed=seed, scenario=scenario), each, at)
        for _, each, seed in runs_of(workloads, options)
    ]
    named, causes = [delay for delay, _ in found if delay < inf], Counter(cause for _, cause in found)
    return [
        f"`{feedback}`",
        f"{points:g}",
        f"{fmean(delay <= IN_TIME for delay, _ in found):.0%}",
        f"{len(named) / len(found):.0%}",
        f"{median(named):,.0f}" if named else "–",
        " / ".join(str(causes[cause]) for cause in ("quality", "unknown", "reporting")),
    ]


def main() -> None:
    arguments = parser(__doc__, seeds=15)
    arguments.add_argument("--points", nargs="+", type=float, default=[20, 10, 5])
    options = arguments.parse_args()
    workloads = load_folder(options.folder)
    print_table(
        [
            "Feedback",
            "Points lost",
            f"Named within {IN_TIME:,}",
            "Ever named",
            "Median delay if named",
            "Cause: quality / unknown / reporting",
        ],
        (measure(workloads, kind, points, options) for kind in ("complaints", "random") for points in options.points),
    )


if __name__ == "__main__":
    main()
