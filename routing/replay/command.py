"""`slarconsole replay`. It needs no Django, and loads a library only when an option calls for it."""

import json
import sys
import textwrap
from argparse import Namespace
from itertools import compress
from pathlib import Path

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table

from routing.config.input_files import InputError
from routing.replay.options import parse_options
from routing.replay.progress import progress_bar
lazy from routing.replay.payback import judge_price
lazy from routing.replay.report import report_html
lazy from routing.replay.scenario import read_scenario
lazy from routing.replay.simulation import simulate
lazy from routing.replay.summary import COLUMNS, ReplaySummary
lazy from routing.replay.workload import load_workload
lazy from routing.replay.world import parse_feedback


def main(argv: list[str]) -> int:
    options = parse_options(argv)
    try:
        summary = _replay(options)
        # Printed first, so that a file which cannot be written does not lose the run.
        if options.json:
            print(json.dumps(summary.as_json()))
        else:
            _print_table(summary)
        if options.choices:
            _write_choices(summary, options.choices)
        if options.report:
            options.report.write_text(report_html(summary), encoding="utf-8", errors="replace")
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _replay(options: Namespace) -> ReplaySummary:
    feedback = parse_feedback(options.feedback)
    scenario = read_scenario(options.scenario) if options.scenario else None
    workload = load_workload(options.trace, options.config, options.task)
    price = judge_price(workload, options.judge_price)
    if options.warm_start >= len(workload.trace):
        raise InputError(f"--warm-start: the trace has only {len(workload.trace):,} prompts, and some must be left")
    requests = options.requests or len(workload.trace) - options.warm_start
    for number, change in enumerate(scenario.change if scenario else (), start=1):
        if change.at >= requests:
            raise InputError(
                f"{options.scenario}: change {number} is at request {change.at:,}, "
                f"but the run has only {requests:,}; raise --requests"
            )
    with progress_bar(requests) as progress:
        run = simulate(
            workload,
            policy=options.policy,
            feedback=feedback,
            audit_rate=options.audit_rate,
            feedback_delay=options.feedback_delay,
            requests=requests,
            seed=options.seed,
            scenario=scenario,
            judge=price,
            warm_start=options.warm_start,
            progress=progress,
        )
    setting = options.policy, options.feedback, options.seed
    return ReplaySummary(workload, run, *setting, price, scenario is not None, options.warm_start)


def _print_table(summary: ReplaySummary) -> None:
    figures = (Column(textwrap.fill(name, 8, break_long_words=False), justify="right") for name in COLUMNS[1:])
    table = Table(Column(overflow="fold"), *figures, box=box.HORIZONTALS, pad_edge=False)
    for number, section in enumerate(summary.sections()):
        for row in section:
            table.add_row(*row, style="bold" if number == 0 else None)
        table.add_section()
    # Names are the user's text, never markup; and a pipe has no width to squeeze into.
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120)
    console.print(summary.title, style="bold")
    console.print(summary.conditions, table, *summary.findings(), sep="\n")


def _write_choices(summary: ReplaySummary, path: Path) -> None:
    trace, run = summary.workload.trace, summary.run
    columns = run.row, run.model, run.audit, run.calls, run.verified, run.tried, run.judged
    with path.open("w", encoding="utf-8") as lines:
        for row, model, audit, calls, verified, tried, judged in zip(*(each.tolist() for each in columns), strict=True):
            *steps, answer = trace.ids[trace.starts[row] : trace.ends[row]]
            # The model that answered comes last.
            called = [name for at, name in enumerate(trace.models) for _ in range(calls[at] - (at == model))]
            served = {"model": trace.models[model], "called": [*called, trace.models[model]]}
            for step in steps:
                lines.write(json.dumps({"row": step, **served, "audit": False, "trials": [], "judged": []}) + "\n")
            named = {"trials": list(compress(trace.models, tried)), "judged": list(compress(trace.models, judged))}
            extra = {"verified": True} if verified else {}
            lines.write(json.dumps({"row": answer, **served, "audit": audit, **named, **extra}) + "\n")
