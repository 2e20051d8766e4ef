"""What the replay benchmarks share: a folder of workloads, variations on one, and a Markdown table."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from routing.engine.costs import safe_place
from routing.replay.references import references
from routing.replay.simulation import Run
from routing.replay.workload import Workload, load_workload

HELD_WITHIN = 0.01
SAFE_WITHIN, SAFE_AFTER = 0.03, (200, 500, 1_000, 2_000)


def parser(description: str | None, *, seeds: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("folder", type=Path, help="has a subfolder for each trace.jsonl.gz, with its .toml files")
    options.add_argument("--seeds", type=int, default=seeds, help="runs for each workload")
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--requests", type=int, default=10_000)
    return options


def load_folder(folder: Path) -> dict[str, Workload]:
    configs = sorted(folder.glob("*/*.toml"))
    if not configs:
        raise SystemExit(f"{folder} has no subfolder with a .toml file.")
    return {
        f"{each.parent.name}/{each.stem}": load_workload(each.with_name("trace.jsonl.gz"), each) for each in configs
    }


def runs_of(workloads: dict[str, Workload], options: argparse.Namespace) -> Iterator[tuple[str, Workload, int]]:
    """Each workload has seeds of its own, or one unlucky draw of audits would count once for each."""
    for number, (name, workload) in enumerate(workloads.items()):
        first = options.first_seed + number * options.seeds
        yield from ((name, workload, seed) for seed in range(first, first + options.seeds))


def best_mix_cost(workload: Workload) -> float:
    mix = references(workload).best_fixed_mix
    if mix is None:
        raise SystemExit(f"No mix of models meets the target of {workload.task}.")
    return mix.cost


def with_pool(workload: Workload, models: Sequence[int], target: float) -> Workload:
    """The same prompts, with some of the models and another target."""
    pool = tuple(workload.terms.pool[index] for index in models)
    terms = replace(workload.terms, pool=pool, target=target, safe=safe_place([model.prices for model in pool]))
    return replace(workload, trace=workload.trace.with_models(models), terms=terms)


def margin(run: Run) -> float:
    """True satisfaction over the mean of the targets in force."""
    steps = np.diff([0, *(step.requests for step in run.timeline)])
    return run.satisfaction - float(np.average([step.target for step in run.timeline], weights=steps))


def safe_start(run: Run, workload: Workload) -> bool:
    """Satisfaction so far stays near the target, or near what the safe model would have given on those requests."""
    on_safe = workload.trace.scores[run.row, workload.terms.safe]
    return all(
        run.score[:count].mean() >= min(workload.target, on_safe[:count].mean()) - SAFE_WITHIN for count in SAFE_AFTER
    )


def covers(run: Run) -> bool:
    low, high = run.assessment.low, run.assessment.high
    return low is not None and high is not None and low <= run.satisfaction <= high


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints each row as soon as it is known."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()
