"""A replay's stand-in for the database: the log of decisions, feedback on its way, and the window's sums."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from routing.engine.arrays import Bools, Floats, Index, Ints
from routing.engine.cascade.drafts import Drafts
from routing.engine.evidence import Evidence, tally
from routing.engine.inputs import NO_LABEL, Among, Counts, Requests, Rows, Terms, example_rows
from routing.engine.words import Vocabulary, Words
from routing.replay.serving import Served
from routing.replay.world import MAX_DELAY, Answers

WAIT = 3  # The feedback wait, in mean delays.

_KINDS = {
    "ordinal": int,
    "model": int,
    "routed": bool,
    "rating_is_random": bool,
    "waited": bool,
    "capped": bool,
    "example": bool,
}
_USED = ("billed_tokens", "output_tokens", "cached_tokens", "written_tokens")
_EXAMPLE_COLUMNS = ("row", "due", "ordinal", "model", "judge", "score", "input_tokens", "repeated", "replaced", *_USED)
_SOURCES = ("rating", "reviewer", "judge")


class TraceWords(Words):
    """Some rows of a trace. The trace is projected once for each vocabulary, however often its rows are read."""

    def __init__(
        self, whole: Words, rows: Ints, projected: dict[Vocabulary, Floats] | None = None, totals: Floats | None = None
    ) -> None:
        self._whole, self._rows = whole, rows
        self._projected = {} if projected is None else projected
        self._totals = whole.totals() if totals is None else totals

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Index) -> TraceWords:
        return TraceWords(self._whole, self._rows[index], self._projected, self._totals)

    def totals(self) -> Floats:
        return self._totals[self._rows]

    def matrix(self) -> object:
        return self._whole[self._rows].matrix()

    def topics(self, vocabulary: Vocabulary) -> Floats:
        if vocabulary not in self._projected:
            self._projected.clear()
            self._projected[vocabulary] = self._whole.topics(vocabulary)
        return self._projected[vocabulary].take(self._rows, axis=0)


class Ledger:
    """Implements the engine's `Log`. Time is counted in requests."""

    def __init__(self, words: Words, capacity: int, delay: float, window: int | None) -> None:
        self.count = 0
        self.words = TraceWords(words, np.arange(len(words)))
        self._pace = window or np.inf
        self._delay, self._window = delay, window or capacity
        kinds = _KINDS | dict.fromkeys(_SOURCES, np.int8)
        names = [field.name for field in fields(Rows) if field.name not in ("words", "drafts")]
        columns: dict[str, Any] = {name: np.zeros(capacity, kinds.get(name, float)) for name in names}
        self._rows = Rows(**columns, drafts=Drafts.none(capacity).values, words=None)
        self._trace_row, self._explored = np.zeros(capacity, int), np.zeros(capacity, bool)
        self._coming = np.zeros((len(_SOURCES), capacity), np.int8)
        self._due = np.zeros((len(_SOURCES), capacity))
        self._tallies = np.zeros((capacity, len(Evidence.COLUMNS)))
        self._sums = np.zeros((0, len(Evidence.COLUMNS)))
        self._keys: list[str] = []  # Every model that was ever in the pool; `_rows.model` indexes this.
        self._in_pool = np.arange(0)
        self._settled = 0
        self._examples = dict.fromkeys(_EXAMPLE_COLUMNS, np.zeros(0))
        self._now = 0.0

    @property
    def window(self) -> Evidence:
        return Evidence(self._sums)

    def use(self, terms: Terms) -> None:
        """Follow a change of pool."""
        self._keys += [key for key in terms.keys if key not in self._keys]
        self._sums = np.pad(self._sums, ((0, len(self._keys) - len(self._sums)), (0, 0)))
        self._in_pool = np.array([terms.keys.index(key) if key in terms.keys else -1 for key in self._keys])

    def record(
        self,
        terms: Terms,
        pool: Ints,
        rows: Ints,
        requests: Requests,
        served: Served,
        noted: dict[str, float],
        answers: Answers,
    ) -> None:
        ordinal = np.arange(self.count, self.count + len(rows))
        span = slice(self.count, self.count + len(rows))
        choices, numbers = served.choices, self._numbers(terms)
        columns = {
            "ordinal": ordinal,
            "model": numbers[choices.model],
            "drafts": served.drafts.renumbered(numbers).values,
            "routed": True,
            "score": np.nan,
            "predicted": choices.predicted[np.arange(len(rows)), choices.model],
            **noted,
            "probability": choices.probability,
            "audit_probability": choices.audit_probability * choices.audit,
            "rating_is_random": terms.ratings_are_random,
            "difficulty": 1 - choices.predicted.mean(axis=1),
            "input_tokens": requests.input_tokens,
            "repeated": requests.repeated,
            **answers.used,
        }
        for name, column in (columns | dict.fromkeys(_SOURCES, NO_LABEL)).items():
            getattr(self._rows, name)[span] = column
        self._trace_row[span], self._explored[span] = rows, choices.explored
        self._coming[:, span] = [answers.rating, *np.where(choices.audit, [answers.reviewer, answers.judge], NO_LABEL)]
        self._due[:, span] = ordinal + np.array([answers.rating_delay, answers.audit_delay, answers.audit_delay])
        self.count += len(rows)
        trials = answers.trials
        if len(at := trials.request):
            sizes = {"input_tokens": requests.input_tokens[at], "repeated": requests.repeated[at]}
            about = {"row": rows[at], "ordinal": ordinal[at], "due": self._due[2, span][at], **sizes, **trials.used}
            place = pool.searchsorted(trials.model)
            self.add_examples(terms, place, judge=trials.verdict, replaced=trials.replaced, score=np.nan, **about)

    def _numbers(self, terms: Terms) -> Ints:
        return np.array([self._keys.index(key) for key in terms.keys])

    def add_examples(self, terms: Terms, model: Ints, **columns: Any) -> None:
        """`model` indexes the pool. An example is known from the time that it is `due`."""
        columns["model"] = self._numbers(terms)[model]
        for name, so_far in self._examples.items():
            self._examples[name] = np.append(so_far, np.broadcast_to(columns.get(name, 0), len(model)))

    @property
    def counts(self) -> Counts:
        known = self._examples["due"] < self._now
        waiting = len(np.unique(self._examples["ordinal"][~known & (self._examples["replaced"] == 0)]))
        return Counts(self.count, self.count, self._pace, int(known.sum()), waiting)

    def examples(self, count: int, *, word_format: int) -> Rows:
        known = np.flatnonzero(self._examples["due"] < self._now)[-count:]
        columns: dict[str, Any] = {name: column[known] for name, column in self._examples.items() if name != "due"}
        row, model, ordinal, judge = (columns.pop(name).astype(int) for name in ("row", "model", "ordinal", "judge"))
        drafts, replaced = Drafts.none(len(row)), columns.pop("replaced") == 1
        drafts.values[replaced] = self._rows.drafts[ordinal[replaced]]
        columns["drafts"] = drafts.renumbered(self._in_pool).values
        return example_rows(
            len(row), model=self._in_pool[model], ordinal=ordinal, judge=judge, words=self.words[row], **columns
        )

    def settle(self, *, everything: bool = False) -> None:
        """Deliver the feedback that is due, and restate the rows that it changes."""
        now = self._now = np.inf if everything else self.count
        span = slice(max(self._settled - int(MAX_DELAY * self._delay) - 1, 0), self.count)
        ordinal = self._rows.ordinal[span]
        waited = self._rows.waited[span] | (ordinal + WAIT * self._delay < now)
        changed = (ordinal >= self._settled) | (waited != self._rows.waited[span])
        self._rows.waited[span] = waited
        for source, coming, due in zip(_SOURCES, self._coming[:, span], self._due[:, span], strict=True):
            said = getattr(self._rows, source)[span]
            arrives = (due < now) & (said != coming)
            said[arrives] = coming[arrives]
            changed |= arrives
        start = max(self.count - self._window, 0)
        self._restate(np.arange(max(self._settled - self._window, 0), start), 0.0)
        restated = ordinal[changed & (ordinal >= start)]
        self._restate(restated, tally(self._rows[restated]).values)
        self._settled = self.count

    def _restate(self, ordinals: Ints, tallies: Floats | float) -> None:
        served = self._rows.model[ordinals] == np.arange(len(self._keys))[:, None]
        self._sums = self._sums + served @ (tallies - self._tallies[ordinals])
        self._tallies[ordinals] = tallies

    def latest(self, count: int, among: Among, *, word_format: int | None) -> Rows:
        end = self.count if among != "waited" else int(np.count_nonzero(self._rows.waited[: self.count]))
        index: Index = slice(max(end - count, 0), end)
        if among == "probes":
            index = np.flatnonzero(self._probes()[: self.count])[-count:]
        rows = self._rows[index]
        words = self.words[self._trace_row[index]] if word_format else None
        drafts = Drafts(rows.drafts).renumbered(self._in_pool).values
        return replace(rows, model=self._in_pool[rows.model], drafts=drafts, words=words)

    def _probes(self) -> Bools:
        rows = self._rows
        declared = rows.rating_is_random & (rows.rating != NO_LABEL)
        return np.asarray((rows.audit_probability > 0) | self._explored | declared)
