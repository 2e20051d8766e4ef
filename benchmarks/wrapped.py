"""What wrapping each question in a system prompt, a template and retrieved text does to the bill.

python -m benchmarks.wrapped FOLDER

The token counts stay as recorded, so any rise comes from choosing worse.
"""

import argparse
import gzip
import json
import pydoc_data.topics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean, geometric_mean

from benchmarks.replays import HELD_WITHIN, load_folder, margin, parser, print_table, runs_of
from routing.prompts.messages import Message
from routing.prompts.question import QuestionReader
from routing.replay.simulation import simulate
from routing.replay.workload import Workload

LONG_TRACE = 10_000
SYSTEM = " ".join(f"Rule {number}: be accurate, brief and polite, and follow the policy." for number in range(100))
INSTRUCTIONS = "\n".join(
    f"{number}. Use what is given where it helps, say so if you do not know, and end with the answer on its own line."
    for number in range(1, 14)
)

Layout = Callable[[str, Sequence[str], Random], list[str]]  # Gives the user's messages.


def _paragraphs(*parts: str | Sequence[str]) -> list[str]:
    return ["\n\n".join(part if isinstance(part, str) else "\n\n".join(part) for part in parts)]


def _shuffled(question: str, found: Sequence[str], rng: Random) -> list[str]:
    return _paragraphs(*rng.sample([INSTRUCTIONS, "Context:\n" + "\n\n".join(found), f"Question: {question}"], 3))


LAYOUTS: dict[str, Layout] = {
    "Labelled parts, in a new order for each request": _shuffled,
    "Tagged documents, question, instructions": lambda question, found, _: _paragraphs(
        [f"<document>\n{each}\n</document>" for each in found], question, INSTRUCTIONS
    ),
    "Instructions, question, documents; no labels": lambda question, found, _: _paragraphs(
        INSTRUCTIONS, question, found
    ),
    "Documents, question, instructions; no labels": lambda question, found, _: _paragraphs(
        found, question, INSTRUCTIONS
    ),
    "The question, then a message of documents": lambda question, found, _: [question, *_paragraphs("Sources:", found)],
}


def passages() -> list[str]:
    """Prose that has nothing to do with the questions: Python's own help texts."""
    words = " ".join(pydoc_data.topics.topics.values()).split()
    return [" ".join(words[start : start + 110]) + "." for start in range(0, len(words) - 110, 37)]


def wrapped(workload: Workload, questions: Sequence[str], layout: Layout) -> Workload:
    rng, reader, corpus = Random(0), QuestionReader(), passages()
    read = []
    for question in questions:
        turn = layout(question, rng.sample(corpus, rng.randint(3, 6)), rng)
        read.append(reader.read([Message("system", SYSTEM), *(Message("user", text) for text in turn)])[1])
    return Workload.of(workload.task, replace(workload.trace, prompts=read), workload.terms)


def measure(workloads: dict[str, Workload], options: argparse.Namespace) -> tuple[list[float], float]:
    """Each workload's cost, and the share of all runs that held."""
    costs: dict[str, list[float]] = {name: [] for name in workloads}
    held = []
    for name, workload, seed in runs_of(workloads, options):
        run = simulate(workload, requests=options.requests, seed=seed)
        costs[name].append(run.cost_usd)
        held.append(margin(run) >= -HELD_WITHIN)
    return [geometric_mean(each) for each in costs.values()], fmean(held)


def questions_of(folder: Path, name: str) -> list[str]:
    with gzip.open(folder / name.partition("/")[0] / "trace.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line)["prompt"] for line in lines]


def main() -> None:
    options = parser(__doc__, seeds=10).parse_args()
    bare = {name: each for name, each in load_folder(options.folder).items() if len(each.trace) >= LONG_TRACE}
    bare_costs, bare_held = measure(bare, options)

    def row(title: str, layout: Layout) -> list[str]:
        workloads = {name: wrapped(each, questions_of(options.folder, name), layout) for name, each in bare.items()}
        costs, held = measure(workloads, options)
        ratios = [cost / bare_cost for cost, bare_cost in zip(costs, bare_costs, strict=True)]
        return [title, *(f"{ratio:.2f}" for ratio in (geometric_mean(ratios), *ratios)), f"{held:.0%}"]

    header = ["Cost over bare", "All", *(f"`{name}`" for name in bare), f"Held (bare: {bare_held:.0%})"]
    print_table(header, (row(*each) for each in LAYOUTS.items()))


if __name__ == "__main__":
    main()
