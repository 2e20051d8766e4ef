"""Replays a folder of workloads with each signal that a cascade can read, beside the same seeds without a cascade.

python -m benchmarks.cascades FOLDER --requests 100000 [--signals off recorded check] [--only NAME ...]

`recorded` has the traces' lengths and answers. Each other signal is simulated, and is added to those.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.replays import load_folder, parser, print_table
from benchmarks.workloads import HEADER, Result, measure, print_by_workload, summary
from routing.engine.regression import sigmoid
from routing.replay.scenario import Check, Scenario
from routing.replay.workload import Workload

# How far the confidences of good and bad replies lie apart, in standard deviations.
CONFIDENCES = {"noise": 0.0, "weak": 0.5, "fair": 1.0, "strong": 1.5}
SIGNALS = ("off", "recorded", "check", *CONFIDENCES)
CHECK = Check(catches_bad=0.7, rejects_good=0.03)


def with_signal(workload: Workload, signal: str) -> Workload:
    """Confidences crowd near 1 and are badly calibrated: half of the bad replies claim over 98%."""
    trace = workload.trace
    if signal in CONFIDENCES:
        luck = np.random.default_rng(0).standard_normal(trace.scores.shape)
        trace = replace(trace, confidence=sigmoid(4 + 2 * (luck + CONFIDENCES[signal] * trace.scores)))
    return replace(workload, trace=trace, terms=replace(workload.terms, cascade=signal != "off"))


def main() -> None:
    arguments = parser(__doc__, seeds=6)
    arguments.add_argument("--signals", nargs="+", choices=SIGNALS, default=SIGNALS)
    arguments.add_argument("--only", nargs="+", help="the workloads to replay")
    options = arguments.parse_args()
    workloads = {name: each for name, each in load_folder(options.folder).items() if name in (options.only or [name])}
    results: dict[str, list[Result]] = {}

    def rows() -> Iterator[list[str]]:
        for signal in options.signals:
            signalled = {name: with_signal(each, signal) for name, each in workloads.items()}
            scenario = Scenario(check=CHECK if signal == "check" else None)
            results[signal] = list(measure(signalled, options, scenario=scenario))
            yield summary(signal, results[signal])

    print_table(["Signals", *HEADER[1:]], rows())
    print_by_workload(results)


if __name__ == "__main__":
    main()
