"""The replay command's options."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from routing.config.percentages import parse_share

MAX_REQUESTS = 10_000_000  # A run keeps about half a kilobyte for each.


def parse_options(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="slarconsole replay",
        description="Route a recorded trace with simulated feedback, and compare the bill with the alternatives.",
    )
    parser.add_argument("trace", type=Path, metavar="TRACE", help="JSON Lines or CSV, plain or .gz")
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the models and the task, in TOML")
    parser.add_argument("--task", metavar="SLUG", help="needed only where the two files share several tasks")
    _add_run_options(parser.add_argument_group("the run").add_argument)
    parser.add_argument(
        "--judge-price",
        type=_explained(_judge_price),
        metavar="USD|IN,OUT|MODEL",
        help="USD a verdict, USD per million input and output tokens, or a model of the pool (default: the safe model)",
    )
    output = parser.add_argument_group("output").add_argument
    output("--json", action="store_true", help="print one JSON object in place of the table")
    output("--choices", type=Path, metavar="FILE", help="write one JSON line a request, with every model called")
    output("--report", type=Path, metavar="FILE.html", help="write a self-contained page of charts")
    options = parser.parse_args(argv)
    inputs = {path.resolve() for path in (options.trace, options.config, options.scenario) if path}
    for path in filter(None, (options.choices, options.report)):
        if path.resolve() in inputs:
            parser.error(f"{path} is also read or written by another option, and would be overwritten")
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"{path} cannot be written: {'it is a folder' if path.is_dir() else 'its folder is missing'}")
        inputs.add(path.resolve())
    return options


def _add_run_options(add: Callable[..., object]) -> None:
    add("--policy", type=str.lower, choices=["sla", "slarouter", "minimal"], default="sla", help="default: sla")
    add(
        "--feedback",
        default="complaints",
        metavar="KIND",
        help="complaints (default), complaints-only, sparse, random, praise; "
        "or the chances that an unhappy and a happy user say so, as in 0.05,0.01",
    )
    add(
        "--audit-rate",
        type=_explained(lambda text: 1.0 if text == "1" else parse_share(text)),
        metavar="SHARE",
        help="default: the file's, or 0.20 for random feedback",
    )
    add(
        "--feedback-delay",
        type=_number(float, 0, MAX_REQUESTS),
        default=100,
        metavar="N",
        help="mean, in requests (100)",
    )
    add("--requests", type=_number(int, 1, MAX_REQUESTS), metavar="N", help="default: the trace's length")
    add("--seed", type=_number(int, 0, 2**64), default=0, metavar="N", help="default: 0")
    add(
        "--warm-start",
        type=_number(int, 0, MAX_REQUESTS),
        default=0,
        metavar="N",
        help="take N prompts out of the trace and import them first",
    )
    add("--scenario", type=Path, metavar="FILE", help="changes during the run, in TOML")


def _judge_price(text: str) -> tuple[float, ...] | str:
    try:
        prices = tuple(float(part.strip().removeprefix("$")) for part in text.split(","))
    except ValueError:
        return text
    if len(prices) > 2 or not all(math.isfinite(price) and price >= 0 for price in prices):
        raise ValueError("should be one price or two, such as 0.002 or 2.5,10")
    return prices


def _number(kind: Callable[[str], float], least: int, most: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (number := kind(text)) <= most:
                return number
        except ValueError:
            pass
        whole = "whole " * (kind is int)
        raise argparse.ArgumentTypeError(f'should be a {whole}number from {least} to {most}, not "{text}"')

    return parse


def _explained[Value](parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """argparse hides a ValueError's message."""

    def parse_or_explain(text: str) -> Value:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parse_or_explain
