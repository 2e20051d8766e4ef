from collections.abc import Sequence

import numpy as np

from feedback.models import Progress, Settlement
from feedback.settling.engine_rows import DECIDED, SETTLED, columns_of, engine_rows
from routing.engine.inputs import Among, Rows
from routing.engine.words import stack_words
from routing.models import LanguageModel

_NUMBERS = (*SETTLED, "model_id", "model_revision")


class DecisionLog:
    """The engine's view of a task's settled decisions."""

    def __init__(self, progress: Progress, pool: Sequence[LanguageModel]) -> None:
        self._progress, self._pool = progress, pool

    def latest(self, count: int, among: Among, *, words: bool) -> Rows:
        # Bounded by ordinal, so that it shows the moment that `progress` describes and skips what is still waiting.
        last = self._progress.waited_up_to if among == "waited" else self._progress.counted - 1
        settled = Settlement.objects.filter(task=self._progress.task_id, ordinal__lte=last, answered=True)
        if among != "all":
            settled = settled.filter(waited=True) if among == "waited" else settled.filter(probe=True)
        fields = [*_NUMBERS, *(f"decision__{name}" for name in DECIDED)]
        found = list(settled.order_by("-ordinal").values_list(*fields, *["decision__word_counts"] * words)[:count])
        found.reverse()
        columns = columns_of(_NUMBERS + DECIDED, [row[: len(fields)] for row in found] if words else found)
        model = np.full(len(found), -1)
        for at, member in enumerate(self._pool):
            model[(columns["model_id"] == member.pk) & (columns["model_revision"] == member.revision)] = at
        return engine_rows(columns, model, stack_words([bytes(row[-1]) for row in found]) if words else None)
