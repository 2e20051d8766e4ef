"""Files that people are likely to try and that are not read: what each is, and what to bring in its place."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from routing.config.input_files import InputError

WANTED = "one CSV or JSON Lines file with the prompt, model, score and response of every model's replies"
INSPECT_LOG = f"is an Inspect log, which holds one model's run; wanted is {WANTED}"
PROMPTFOO_CSV = (
    "is promptfoo's CSV, which lacks the prompts as sent; wanted is its JSON: promptfoo eval -o results.json"
)


def refuse_archive(path: str | Path) -> None:
    if not Path(path).is_file():
        return
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except OSError, zipfile.BadZipFile:
        return
    if names & {"header.json", "_journal/start.json"}:
        raise InputError(f"{path}: {INSPECT_LOG}")
    if names & {"xl/workbook.xml", "content.xml"}:
        raise InputError(f"{path}: is a workbook; save the sheet as CSV in UTF-8")
    raise InputError(f"{path}: is a zip archive; wanted is {WANTED}")


def refuse_other_json(first: object) -> None:
    """`first` is the whole file, or its first line."""
    sample = first[0] if isinstance(first, list) and first else first
    keys = sample.keys() if isinstance(sample, dict) else set()
    if keys >= {"eval", "plan"}:
        raise InputError(INSPECT_LOG)
    if keys >= {"doc_id", "resps"}:
        raise InputError(f"is lm-eval's samples of one model; wanted is {WANTED}")
    if keys >= {"results", "n-shot"}:
        raise InputError(f"is lm-eval's summary of one model, without prompts; wanted is {WANTED}")


def refuse_promptfoo_csv(headings: Sequence[str]) -> None:
    """Its columns of replies are headed "[provider] prompt"."""
    if any(re.match(r"\[[^\]]+\] \S", heading) for heading in headings) and len(headings) > 1:
        raise InputError(PROMPTFOO_CSV)
