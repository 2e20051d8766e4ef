from collections.abc import Sequence

import numpy as np
from django.db.models import Case, When
from numpy.typing import NDArray

from feedback.models import Progress, Settlement
from feedback.models.settlement import TURN_COLUMNS, TURN_TOTALS
from feedback.settling.engine_rows import DECIDED, SETTLED, columns_of, engine_rows
from routing.engine.inputs import Among, Rows
from routing.engine.words import stack_words
from routing.models import LanguageModel, Task

_SETTLED = (*SETTLED, "model_id", "model_revision", "tokens_counted", "cached_tokens", "output_tokens")
_DECIDED = (*DECIDED, "judge_revision", "opening_tokens", "repeated", "moved")
_NUMBERS = {
    **{name: name for name in _SETTLED},
    **{name: f"decision__{name}" for name in _DECIDED},
    "estimated_tokens": "decision__input_tokens",
    "billed_tokens": "input_tokens",
    "written_tokens": "cache_write_tokens",
}


class DecisionLog:
    """The engine's view of a task's settled answers."""

    def __init__(self, task: Task, progress: Progress, pool: Sequence[LanguageModel]) -> None:
        self._task, self._progress, self._pool = task, progress, pool

    def latest(self, count: int, among: Among, *, word_format: int | None) -> Rows:
        # Bounded by ordinal, so that it shows the moment that `progress` describes and skips what is still waiting.
        last = self._progress.waited_up_to if among == "waited" else self._progress.counted - 1
        settled = Settlement.objects.filter(task=self._task, ordinal__lte=last, answered=True)
        if among != "all":
            settled = settled.filter(waited=True) if among == "waited" else settled.filter(probe=True)
        blobs: list[str | Case] = ["turn_totals", *([_word_counts(word_format)] if word_format else [])]
        found = list(settled.order_by("-ordinal").values_list(*_NUMBERS.values(), *blobs)[:count])
        found.reverse()
        columns = columns_of(list(_NUMBERS), [row[: len(_NUMBERS)] for row in found])
        _add_turns(columns, [row[len(_NUMBERS)] for row in found])
        columns["judge"][columns["judge_revision"] < self._task.first_counted_revision] = np.nan
        model = np.full(len(found), -1)
        for at, member in enumerate(self._pool):
            model[(columns["model_id"] == member.pk) & (columns["model_revision"] == member.revision)] = at
        return engine_rows(
            columns, model, stack_words([bytes(row[-1] or b"") for row in found]) if word_format else None
        )


def _word_counts(word_format: int) -> Case:
    return Case(
        When(decision__word_format=word_format, then="decision__word_counts"),
        When(decision__word_format__gt=word_format, then="decision__older_word_counts"),
    )


def _add_turns(columns: dict[str, NDArray[np.float64]], totals: Sequence[bytes | None]) -> None:
    """An answer without steps is its own turn."""
    opening = columns["opening_tokens"]
    columns["input_tokens"] = np.where(np.isnan(opening), columns["estimated_tokens"], opening)
    columns["calls"], columns["steps_usd"] = np.ones(len(totals)), np.zeros(len(totals))
    columns["billed_tokens"][columns["tokens_counted"] == 0] = np.nan
    if with_steps := [at for at, packed in enumerate(totals) if packed]:
        for name, sums in zip(
            TURN_COLUMNS, np.transpose([TURN_TOTALS.unpack(each) for each in totals if each]), strict=True
        ):
            columns[name][with_steps] = sums
