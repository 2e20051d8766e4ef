"""A trace: recorded prompts, and how well and at what length each model answered them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from routing.config.input_files import InputError, open_text, suggest
from routing.prompts import estimate_tokens
from routing.replay.records import TraceLine, folded, read_json_lines
from routing.replay.spreadsheet import read_spreadsheet


@dataclass(frozen=True)
class Trace:
    ids: Sequence[str | int]
    prompts: Sequence[str]
    topics: Sequence[str]  # "" where the trace names none
    models: tuple[str, ...]
    input_tokens: NDArray[np.float64]  # [prompt]
    scores: NDArray[np.float64]  # [prompt, model]: the chance that the user is satisfied
    output_tokens: NDArray[np.float64]  # [prompt, model]
    left_out: int = 0  # The file's prompts that belong to other tasks.

    def __len__(self) -> int:
        return len(self.ids)


def read_records(path: str | Path) -> list[TraceLine]:
    """JSON Lines or CSV, told apart by the first character."""
    with open_text(path) as text:
        lines = text.readlines()
    first = next((line.strip() for line in lines if line.strip()), "")
    is_json = first.startswith(("{", "[")) or ".json" in Path(path).name.lower()
    try:
        records = list(read_json_lines(lines)) if is_json or not first else read_spreadsheet(lines)
    except InputError as error:
        raise InputError(*(f"{path}: {problem}" for problem in error.problems)) from error
    if not records:
        raise InputError(f"{path}: holds no prompts")
    return records


def tasks_in(records: Sequence[TraceLine]) -> list[str]:
    return sorted({folded(task) for task in {record.task for record in records} if task})


def trace_of(records: Sequence[TraceLine], models: Sequence[str], task: str | None, *, source: str | Path) -> Trace:
    kept = [record for record in records if not task or not record.task or folded(record.task) == folded(task)]
    if not kept:
        raise InputError(f'{source}: no prompt belongs to the task "{task}" ({suggest(task or "", tasks_in(records))})')
    _respell(kept, models)
    if problems := _missing_outcomes(kept, models):
        raise InputError(*(f"{source}: {problem}" for problem in problems))
    return Trace(
        ids=[record.line if record.id is None else record.id for record in kept],
        prompts=[record.prompt for record in kept],
        topics=[record.topic or "" for record in kept],
        models=tuple(models),
        input_tokens=np.array([_input_tokens(record) for record in kept], dtype=np.float64),
        scores=np.array([[record.outcomes[model].score for model in models] for record in kept]),
        output_tokens=np.array([[record.outcomes[model].output_tokens for model in models] for record in kept]),
        left_out=len(records) - len(kept),
    )


def _respell(records: Sequence[TraceLine], models: Sequence[str]) -> None:
    """Let an outcome under "GPT-4o " count for the model "gpt-4o", unless that has its own."""
    spelt, exact = {folded(model): model for model in models}, set(models)
    for record in records:
        if not exact <= record.outcomes.keys():
            for name in sorted(record.outcomes.keys() - exact):
                record.outcomes.setdefault(spelt.get(folded(name), name), record.outcomes[name])


def _input_tokens(record: TraceLine) -> float:
    return estimate_tokens(record.prompt) if record.input_tokens is None else record.input_tokens


def _missing_outcomes(records: Sequence[TraceLine], models: Sequence[str]) -> list[str]:
    recorded = sorted({model for record in records for model in record.outcomes})
    absent = [f'no outcomes for "{model}" ({suggest(model, recorded)})' for model in models if model not in recorded]
    return absent or [
        f'line {record.line}: this prompt has no outcome for "{model}"'
        for record in records
        for model in models
        if model not in record.outcomes
    ]
