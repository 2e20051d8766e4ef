from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from django.db.models import BinaryField, Case, FloatField, QuerySet, Value, When
from numpy.typing import NDArray

from feedback.models import Example, Progress, Settlement, Trial
from feedback.models.settlement import TURN_COLUMNS, TURN_TOTALS
from feedback.settling.engine_rows import DECIDED, SETTLED, columns_of, engine_rows
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.inputs import NO_LABEL, Among, Counts, Rows, example_rows
from routing.engine.words import Words, stack_words
from routing.models import LanguageModel, Task, TrialRequest
from routing.models.reading import Reading

FIRST_TRIAL_BY = 20  # Turns. Without one by then, the traffic is of a kind that allows none.

_SETTLED = (
    *SETTLED,
    "model_id",
    "model_revision",
    "judge_revision",
    "tokens_counted",
    "cached_tokens",
    "output_tokens",
)
_DECIDED = (*DECIDED, "opening_tokens", "repeated", "moved")
_NUMBERS = {
    **{name: name for name in _SETTLED},
    **{name: f"decision__{name}" for name in _DECIDED},
    "estimated_tokens": "decision__input_tokens",
    "billed_tokens": "input_tokens",
    "written_tokens": "cache_write_tokens",
}
# By the engine's name: an imported example's field, and a trial's.
_EXAMPLE: dict[str, tuple[Any, Any]] = {
    "ordinal": ("ordinal", "decision__settlement__ordinal"),
    "model_id": ("model_id", "model_id"),
    "model_revision": ("model_revision", "model_revision"),
    "score": ("score", Value(None, FloatField())),
    "judge": (Value(NO_LABEL), "satisfied"),
    "input_tokens": ("input_tokens", "decision__input_tokens"),
    "repeated": ("repeated", "decision__repeated"),
    "billed_tokens": ("billed_tokens", "input_tokens"),
    "cached_tokens": ("cached_tokens", Value(0)),
    "written_tokens": ("cache_write_tokens", Value(0.0)),
    "output_tokens": ("output_tokens", "output_tokens"),
}


class DecisionLog:
    """The engine's view of a task's settled answers, and of its examples."""

    def __init__(self, task: Task, progress: Progress, pool: Sequence[LanguageModel]) -> None:
        self._task, self._progress, self._pool = task, progress, pool

    def latest(self, count: int, among: Among, *, word_format: int | None) -> Rows:
        # Bounded by ordinal, so that it shows the moment that `progress` describes and skips what is still waiting.
        last = self._progress.waited_up_to if among == "waited" else self._progress.counted - 1
        settled = Settlement.objects.filter(task=self._task, ordinal__lte=last, answered=True)
        if among != "all":
            settled = settled.filter(waited=True) if among == "waited" else settled.filter(probe=True)
        blobs: list[str | Case] = [
            "turn_totals",
            "packed_reading",
            *([_word_counts(word_format)] if word_format else []),
        ]
        found = list(settled.order_by("-ordinal").values_list(*_NUMBERS.values(), *blobs)[:count])
        found.reverse()
        columns = columns_of(list(_NUMBERS), [row[: len(_NUMBERS)] for row in found])
        _add_turns(columns, [row[len(_NUMBERS)] for row in found])
        columns["judge"][columns["judge_revision"] < self._task.first_counted_revision] = np.nan
        model, drafts = (
            self._places(columns["model_id"], columns["model_revision"]),
            [row[len(_NUMBERS) + 1] for row in found],
        )
        return engine_rows(columns, model, _words(found) if word_format else None, self._drafts(drafts))

    def counts(self) -> Counts:
        progress, tried = self._progress, self._trials().count()
        waiting = TrialRequest.objects.filter(task=self._task).exclude(model_ids=[]).count()
        examples = Example.objects.filter(task=self._task).count() + tried
        arrive = bool(tried or waiting or progress.counted < FIRST_TRIAL_BY)
        return Counts(
            progress.routed, progress.counted, examples=examples, trials_waiting=waiting, trials_arrive=arrive
        )

    def examples(self, count: int, *, word_format: int) -> Rows:
        imported = Example.objects.filter(task=self._task).order_by("-created_at", "-pk")
        words = Case(When(word_format=word_format, then="word_counts"))
        trials = self._trials().filter(decision__settlement__isnull=False).order_by("-called_at")
        draft, no_draft = (
            Case(When(was_draft=True, then="decision__settlement__packed_reading")),
            Value(None, BinaryField()),
        )
        from_files = list(imported.values_list(*(each for each, _ in _EXAMPLE.values()), no_draft, words)[:count])
        tried = list(
            trials.values_list(*(each for _, each in _EXAMPLE.values()), draft, _word_counts(word_format))[:count]
        )
        # A large file leaves half of the room to trials, which are of live traffic.
        found = tried[: max(count // 2, count - len(from_files))]
        found += from_files[: count - len(found)]
        found.reverse()
        found.sort(key=itemgetter(0))
        columns = columns_of(list(_EXAMPLE), [row[:-2] for row in found])
        model = self._places(columns.pop("model_id"), columns.pop("model_revision"))
        drafts = self._drafts([row[-2] for row in found]).values
        labels = {"ordinal": columns["ordinal"].astype(np.int64), "judge": columns["judge"].astype(np.int8)}
        return example_rows(len(found), **(columns | labels), model=model, drafts=drafts, words=_words(found))

    def _trials(self) -> QuerySet[Trial]:
        counted = Trial.objects.filter(task=self._task, judge_revision__gte=self._task.first_counted_revision)
        return counted.filter(satisfied__isnull=False)

    def _places(self, model_ids: Any, revisions: Any) -> NDArray[np.int64]:
        model = np.full(len(model_ids), NOBODY)
        for at, member in enumerate(self._pool):
            model[(model_ids == member.pk) & (revisions == member.revision)] = at
        return model

    def _drafts(self, packed: Sequence[bytes | None]) -> Drafts:
        if not any(packed):
            return Drafts.none(len(packed))
        read = Reading.in_columns(packed)
        lead, partner = (self._places(each.model_id, each.revision) for each in (read.lead, read.partner))
        gone = (lead == NOBODY) | ((partner == NOBODY) & (read.partner.model_id != 0))
        drafts = read.as_drafts(np.where(gone[:, None], NOBODY, np.column_stack([lead, partner])))
        drafts.reject(slice(None), self._places(read.rejected_id, read.rejected_revision))
        drafts.doubt[:] = read.doubt
        return drafts


def _words(found: Sequence[Sequence[Any]]) -> Words:
    return stack_words([bytes(row[-1] or b"") for row in found])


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
