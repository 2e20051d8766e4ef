"""What tokens cost. Routing, billing, the saving and replay all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

TOKENS_PER_PRICE = 1_000_000


@dataclass(frozen=True)
class Prices:
    """USD per million tokens."""

    input: float
    output: float

    @property
    def list_price(self) -> float:
        """Orders models from cheap to dear when nothing is known about the requests."""
        return self.input + self.output


def safe_place(pool: Sequence[Prices], named: int | None = None) -> int:
    """The safe model's place among the working models: the named one's, or else the dearest's.

    >>> safe_place([Prices(1, 2), Prices(10, 20)]), safe_place([Prices(1, 2), Prices(10, 20)], named=0)
    (1, 0)
    """
    return int(np.argmax([prices.list_price for prices in pool])) if named is None else named
