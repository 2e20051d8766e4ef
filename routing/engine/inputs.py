"""What the engine is told: a task's terms, and the log of its decisions."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from routing.engine.arrays import Bools, Floats, Index, Ints
from routing.engine.costs import Prices
from routing.engine.words import Words

NO_LABEL = -1  # In `rating`, `reviewer` and `judge`, beside 1 for satisfied and 0 for unsatisfied.

Among = Literal["all", "waited", "probes"]


@dataclass(frozen=True)
class PoolModel:
    """A model that a task may use. Its key changes when the upstream model does, so it is validated afresh."""

    key: str
    prices: Prices


@dataclass(frozen=True)
class Terms:
    """What the operator asks of a task. `safe` indexes `pool`, which is never empty."""

    target: float
    audit_rate: float
    ratings_are_random: bool
    pool: tuple[PoolModel, ...]
    safe: int

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(model.key for model in self.pool)

    @property
    def list_prices(self) -> Floats:
        return np.array([model.prices.list_price for model in self.pool])


@dataclass(frozen=True, eq=False)
class Rows:
    """Decisions with their latest feedback, as equal-length arrays, oldest first."""

    ordinal: Ints  # Counts the task's decisions in both arms, from 0.
    model: Ints  # Indexes the current pool; -1 if the model that answered has left or changed.
    routed: Bools  # False for the control group, which teaches the predictor but is outside the SLA.
    target: Floats
    predicted: Floats  # This and the next two are as they stood when the decision was made.
    complaint_rate: Floats
    praise_rate: Floats
    probability: Floats
    audit_probability: Floats  # 0 when not drawn.
    rating: Ints
    rating_is_random: Bools
    waited: Bools  # The feedback wait has passed, so silence is evidence.
    reviewer: Ints
    judge: Ints
    input_tokens: Floats
    output_tokens: Floats  # NaN when never reported.
    words: Words | None = None

    def __len__(self) -> int:
        return len(self.ordinal)

    def __getitem__(self, index: Index) -> "Rows":
        columns = {name: column[index] for name, column in vars(self).items() if column is not None}
        return Rows(**columns)


class Log(Protocol):
    """A task's decisions, without the failed calls."""

    def latest(self, count: int, among: Among, *, words: bool) -> Rows:
        """The newest `count` rows. Probes are those audited, explored, or rated under the random declaration."""
        ...
