"""What a cascade saw of a request's drafts, and what it did about them."""

from collections.abc import Sequence
from enum import IntEnum
from math import nan
from typing import NamedTuple

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.cascade.drafts import Drafts

_STORED = np.dtype("<f8")


class Ending(IntEnum):
    WATCHED = 0  # The draft was read only to learn from it.
    KEPT = 1
    REPLACED = 2  # By the partner's draft, or by a further call.
    UNREPLACED = 3  # The further call failed.


class Draft(NamedTuple):
    model_id: int = 0  # 0: there was none.
    revision: int = 0
    tokens: float = nan
    cut_off: float = nan
    refused: float = nan
    confidence: float = nan
    predicted: float = nan  # Given all of the signals.


class Reading(NamedTuple):
    """Stored by position, so a new field goes last. NaN is a signal that was not there to read."""

    lead: Draft = Draft()
    partner: Draft = Draft()
    agree: float = nan
    verdict: float = nan
    ending: int = Ending.WATCHED
    predicted: float = nan  # This and its standard error are of the reply that was delivered.
    doubt: float = nan
    rival_id: int = 0  # The best value among the models that had not drafted.
    rival_predicted: float = nan
    added_ms: float = 0  # After the lead's draft was whole.
    saving_usd: float = 0  # Over routing alone, with satisfaction valued at the price.
    saving_error_usd: float = 0
    rejected_id: int = 0  # The model whose reply the application rejected before this request.
    rejected_revision: int = 0

    def as_drafts(self, places: Ints) -> Drafts:
        """For the engine. `places` is [rows, 2]: where the lead and the partner stand in the pool."""
        names = ("tokens", "cut_off", "refused", "confidence")
        both = {name: np.column_stack([getattr(self.lead, name), getattr(self.partner, name)]) for name in names}
        return Drafts.of(places, **both, agree=np.atleast_1d(self.agree), verdict=np.atleast_1d(self.verdict))

    def packed(self) -> bytes:
        return np.array([*self.lead, *self.partner, *self[2:]], _STORED).tobytes()

    @classmethod
    def unpacked(cls, packed: bytes | memoryview) -> Reading:
        return _from_columns(
            [int(each) if each.is_integer() else each for each in np.frombuffer(packed, _STORED).tolist()]
        )

    @classmethod
    def in_columns(cls, rows: Sequence[bytes | memoryview | None]) -> Reading:
        """With an array in each field, which has the defaults for a row without a reading."""
        blank = cls().packed()
        joined = b"".join([bytes(row) + blank[len(row) :] if row else blank for row in rows])
        return _from_columns(np.frombuffer(joined, _STORED).reshape(len(rows), len(blank) // _STORED.itemsize).T)


def _from_columns(columns: Sequence[float] | Floats) -> Reading:
    width = len(Draft._fields)
    return Reading._make([Draft._make(columns[:width]), Draft._make(columns[width : 2 * width]), *columns[2 * width :]])
