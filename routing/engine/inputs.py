"""What the engine is told: a task's terms, and the log of its decisions."""

from dataclasses import dataclass
from math import inf
from typing import Any, Literal, Protocol

import numpy as np

from routing.engine.arrays import Bools, Floats, Index, Ints
from routing.engine.cascade.drafts import Drafts
from routing.engine.costs import JudgePrice, Prices
from routing.engine.words import Words

NO_LABEL = -1  # In `rating`, `reviewer` and `judge`, beside 1 for satisfied and 0 for unsatisfied.
USUAL_LEVEL = 0.75  # Stands for the target of a task that has a `max_drop`.

Among = Literal["all", "waited", "probes"]


def target_at(safe_level: float, target: float, max_drop: float | None) -> float:
    """The target in force, where the safe model satisfies this share of its users."""
    return target if max_drop is None else max(safe_level - max_drop, 0.01)


@dataclass(frozen=True)
class PoolModel:
    """A model that a task may use. Its key changes when the upstream model does, so it is validated afresh."""

    key: str
    prices: Prices


@dataclass(frozen=True)
class Terms:
    """What the operator asks of a task. `safe` indexes `pool`, which is never empty."""

    target: float  # With `max_drop`, only a first guess at the level of the task.
    audit_rate: float
    ratings_are_random: bool
    pool: tuple[PoolModel, ...]
    safe: int
    max_drop: float | None = None  # The target is then this far under the safe model's satisfaction.
    judge: JudgePrice | None = None  # Where a judge answers the audits.
    trials: bool = False  # Other models can be tried on audited requests.
    cascade: bool = False  # A draft may be read, and replaced.
    verifier: JudgePrice | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(model.key for model in self.pool)

    def target_at(self, safe_level: float) -> float:
        return target_at(safe_level, self.target, self.max_drop)

    @property
    def list_prices(self) -> Floats:
        return np.array([model.prices.list_price for model in self.pool])


@dataclass(frozen=True, eq=False)
class Requests:
    """What is known of some requests before any model has seen them. In a tool loop: of the request that opened it."""

    words: Words
    input_tokens: Floats  # The router's estimate, or the application's.
    repeated: Floats  # The share of them that earlier requests began with too.

    def __len__(self) -> int:
        return len(self.input_tokens)

    def __getitem__(self, index: Index) -> Requests:
        return Requests(self.words[index], self.input_tokens[index], self.repeated[index])


@dataclass(frozen=True, eq=False)
class Rows:
    """Answers with their latest feedback, as equal-length arrays, oldest first. An answer's steps are in its row."""

    ordinal: Ints  # Counts the task's turns in both arms, from 0.
    model: Ints  # Indexes the current pool; -1 if the model that answered has left or changed.
    routed: Bools  # False for the control group, which teaches the predictor but is outside the SLA.
    target: Floats
    target_error: Floats  # Its standard error, where it follows the safe model.
    predicted: Floats  # This and the next two are as they stood when the decision was made.
    complaint_rate: Floats
    praise_rate: Floats
    probability: Floats
    audit_probability: Floats  # 0 when not drawn.
    rating: Ints
    rating_is_random: Bools
    waited: Bools  # The feedback wait has passed, so silence is evidence.
    capped: Bools  # Its user had reached the daily cap, so neither a rating nor silence is evidence.
    reviewer: Ints
    judge: Ints
    example: Bools  # A reply that no user saw: a trial or a replaced draft, which the judge scored, or from a file.
    score: Floats  # From a file. NaN in every other row.
    difficulty: Floats  # The pool's mean predicted chance of failing.
    input_tokens: Floats  # This and the next are as in `Requests`.
    repeated: Floats
    moved: Floats  # 1 where its conversation came from another model.
    calls: Floats  # From here on, sums over the turn's requests.
    estimated_tokens: Floats
    billed_tokens: Floats  # The input as the model counted it. NaN when never reported.
    cached_tokens: Floats
    written_tokens: Floats
    output_tokens: Floats  # NaN when never reported.
    drafts: Floats  # The values of a `Drafts`. The tokens above are those of the reply that was delivered.
    words: Words | None = None

    def __len__(self) -> int:
        return len(self.ordinal)

    def __getitem__(self, index: Index) -> Rows:
        columns = {name: column[index] for name, column in vars(self).items() if column is not None}
        return Rows(**columns)

    @property
    def imported(self) -> Bools:
        return np.isfinite(self.score)

    @property
    def requests(self) -> Requests:
        if self.words is None:
            raise ValueError("The log gave rows without the word counts that were asked for.")
        return Requests(self.words, self.input_tokens, self.repeated)


def example_rows(count: int, **columns: Any) -> Rows:
    """Examples as rows: each has a verdict, and no user who could have rated it."""
    defaults = {
        **dict.fromkeys(("routed", "rating_is_random", "waited"), False),
        **dict.fromkeys(("example", "capped"), True),
        **dict.fromkeys(("rating", "reviewer", "judge"), NO_LABEL),
        **dict.fromkeys(
            (
                "target",
                "target_error",
                "complaint_rate",
                "praise_rate",
                "repeated",
                "moved",
                "cached_tokens",
                "written_tokens",
            ),
            0.0,
        ),
        **dict.fromkeys(("predicted", "difficulty"), 0.5),
        **dict.fromkeys(("probability", "audit_probability", "calls"), 1.0),
        **dict.fromkeys(("score", "billed_tokens"), np.nan),
        "estimated_tokens": columns["input_tokens"],
    }
    words = columns.pop("words")
    drafts = columns.pop("drafts") if "drafts" in columns else Drafts.none(count).values
    full = {name: np.broadcast_to(column, count) for name, column in (defaults | columns).items()}
    return Rows(**full, drafts=drafts, words=words)


@dataclass(frozen=True)
class Counts:
    """How much a task has seen."""

    routed: int = 0  # Turns in its whole life, in the routed arm.
    counted: int = 0  # In both arms.
    pace: float = inf  # The routed answers that a whole window holds at its present rate.
    examples: int = 0
    trials_waiting: int = 0  # Requests whose trials have been drawn and not yet judged.
    trials_arrive: bool = True  # False while no request has been of a kind that can be tried.


class Log(Protocol):
    """A task's answers."""

    def latest(self, count: int, among: Among, *, word_format: int | None) -> Rows:
        """The newest `count` rows. Probes are those audited, explored, or rated under the random declaration.

        With a `word_format` they have word counts: empty ones, where none were kept in that format.
        """
        ...

    def examples(self, count: int, *, word_format: int) -> Rows:
        """The newest `count` examples. An example's ordinal is the task's count of turns when it was made."""
        ...
