import gzip
import json
import os
from argparse import ArgumentTypeError
from math import inf
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from feedback.examples.evaluation import DEFAULT_CAP_USD, DEFAULT_MAX_TOKENS, MOST_MAX_TOKENS, Evaluation, Quote
from feedback.examples.progress import watching
from feedback.examples.prompts import MAX_PROMPTS, read_prompts
from feedback.examples.running import Ending, run
from feedback.examples.terminal import learn_and_describe, task_named
from routing.config.input_files import InputError
from routing.formatting import usd
from routing.log.database_threads import StoreUnavailable

RESUME = "Run the same command again to go on. Nothing that was stored is paid for twice."
INTERRUPTED = 130  # As shells report Ctrl-C.


class Command(BaseCommand):
    help = "Have a task's pool answer prompts and its judge score the replies, and show what each target would cost."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "prompts",
            metavar="PROMPTS",
            help=f"up to {MAX_PROMPTS:,}: text with one a line, CSV with a prompt column, or JSON Lines",
        )
        parser.add_argument("--task", metavar="SLUG", required=True)
        parser.add_argument("--out", metavar="FILE", type=Path, help="also write the results, for replay or import")
        parser.add_argument(
            "--max-usd",
            metavar="USD",
            type=dollars,
            default=DEFAULT_CAP_USD,
            help="the most that this run may spend (default: %(default)g)",
        )
        parser.add_argument(
            "--max-tokens",
            metavar="N",
            type=tokens,
            default=DEFAULT_MAX_TOKENS,
            help="the longest reply, reasoning included (default: %(default)d)",
        )
        parser.add_argument("--dry-run", action="store_true", help="show the estimate, and spend nothing")

    def handle(self, *args: Any, prompts: str, out: Path | None, max_usd: float, **options: Any) -> None:
        task = task_named(options["task"])
        try:
            evaluation = Evaluation(task, read_prompts(prompts), options["max_tokens"])
            if out:
                _check_out(out, Path(prompts))
            quote = self._announce(evaluation, max_usd)
            if options["dry_run"]:
                self.stdout.write("A dry run: nothing was spent.")
                return
            quote.check_cap(max_usd)
        except InputError as error:
            raise CommandError(f"Nothing was spent.\n{error}") from error
        ending = self._run(evaluation, max_usd)
        self.stdout.write("\n".join(evaluation.store_examples()))
        if results := evaluation.results():
            if out:
                self.stdout.write(_write(out, results))
            self.stdout.write(learn_and_describe(task))
        if not ending.finished:
            raise CommandError(f"The evaluation is not finished. {RESUME}")

    def _announce(self, evaluation: Evaluation, max_usd: float) -> Quote:
        quote, pool = evaluation.quote(), ", ".join(model.name for model in evaluation.pool)
        self.stdout.write(f"{len(evaluation.prompts):,} distinct prompts for {pool}, judged by {evaluation.judge}.")
        if evaluation.uncallable:
            self.stdout.write(f"Left out for want of a base_url: {', '.join(evaluation.uncallable)}.")
        if scored := evaluation.count_scored():
            self.stdout.write(f"{scored:,} of {evaluation.size:,} replies have a score from an earlier run.")
        self.stdout.write(f"Estimate: {quote} The cap is {usd(max_usd)} (--max-usd).")
        self.stdout.flush()
        return quote

    def _run(self, evaluation: Evaluation, max_usd: float) -> Ending:
        try:
            with watching(evaluation.size) as watch:
                ending = run(evaluation, watch, cap_usd=max_usd)
        except KeyboardInterrupt:
            raise CommandError(f"Interrupted. {RESUME}", returncode=INTERRUPTED) from None
        except StoreUnavailable:
            raise CommandError(f"The database stopped answering. {RESUME}") from None
        self.stdout.write("\n".join(ending.notes))
        if ending.interrupted:
            raise CommandError(f"Interrupted. {RESUME}", returncode=INTERRUPTED)
        return ending


def dollars(text: str) -> float:
    if not 0 <= (amount := float(text.removeprefix("$"))) < inf:
        raise ArgumentTypeError(f"should be an amount from 0 up, not {text}")
    return amount


def tokens(text: str) -> int:
    if not 1 <= (count := int(text)) <= MOST_MAX_TOKENS:
        raise ArgumentTypeError(f"should be from 1 to {MOST_MAX_TOKENS:,}, not {text}")
    return count


def _check_out(out: Path, prompts: Path) -> None:
    if out.resolve() == prompts.resolve():
        raise InputError(f"{out}: --out would overwrite the prompts; name another file")
    if out.is_dir() or not os.access(out if out.exists() else out.parent, os.W_OK):
        raise InputError(f"{out}: cannot be written; name a file in a folder that exists")


def _write(out: Path, results: list[dict[str, Any]]) -> str:
    """As JSON Lines. Replay needs every model's outcome for every prompt, so a prompt that lacks one stays out."""
    models = {model for line in results for model in line["outcomes"]}
    whole = [line for line in results if line["outcomes"].keys() == models]
    text = "".join(f"{json.dumps(line)}\n" for line in whole).encode()
    out.write_bytes(gzip.compress(text) if out.suffix.lower() == ".gz" else text)
    lacking = f" Left out for lack of a model's score: {len(results) - len(whole):,}." * (whole != results)
    return f"Wrote {len(whole):,} prompts to {out}.{lacking}"
