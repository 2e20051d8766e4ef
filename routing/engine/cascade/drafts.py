"""What was seen of each request's drafts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from routing.engine.arrays import Bools, Floats, Index, Ints

NOBODY = -1  # In the place of a model.
WIDTH = 14


@dataclass(frozen=True, eq=False)
class Drafts:
    """Views of one array. The first five are [requests, 2]: the leading draft, and a partner that was called with it.

    NaN is a signal that was not there to read.
    """

    values: Floats  # [requests, WIDTH]

    @classmethod
    def none(cls, count: int) -> Self:
        drafts = cls(np.full((count, WIDTH), np.nan, np.float32))
        drafts.values[:, [0, 1, 12]] = NOBODY
        return drafts

    @classmethod
    def of(
        cls,
        models: Ints,
        *,
        tokens: Floats,
        cut_off: Floats,
        refused: Floats,
        confidence: Floats,
        agree: Floats,
        verdict: Floats,
    ) -> Self:
        drafts = cls.none(len(models))
        drafts.values[:, :12] = np.column_stack([models, tokens, cut_off, refused, confidence - 1, agree, verdict])
        return drafts

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Index) -> Self:
        return type(self)(self.values[index])

    @property
    def models(self) -> Ints:
        return self.values[:, 0:2].astype(np.intp)

    @property
    def tokens(self) -> Floats:
        return self.values[:, 2:4]

    @property
    def cut_off(self) -> Floats:
        return self.values[:, 4:6]

    @property
    def refused(self) -> Floats:
        return self.values[:, 6:8]

    @property
    def confidence(self) -> Floats:
        """Less 1, since real ones crowd so near to it that single precision could not tell them apart."""
        return self.values[:, 8:10]

    @property
    def agree(self) -> Floats:
        return self.values[:, 10]

    @property
    def verdict(self) -> Floats:
        """The verifier's, on the leading draft."""
        return self.values[:, 11]

    @property
    def rejected(self) -> Ints:
        """The model whose reply the application rejected, before the one that it kept."""
        return self.values[:, 12].astype(np.intp)

    @property
    def doubt(self) -> Floats:
        """The standard error of the satisfaction that was predicted for the delivered reply."""
        return self.values[:, 13]

    @property
    def drafted(self) -> Bools:
        return np.asarray(self.values[:, 0] != NOBODY)

    def reject(self, requests: Index, models: Ints | int) -> None:
        self.values[requests, 12] = models

    def renumbered(self, places: Ints) -> Self:
        """With each model's number looked up in `places`. A request whose model has none loses its drafts."""
        values, numbers = self.values.copy(), self.values[:, [0, 1, 12]].astype(np.intp)
        values[:, [0, 1, 12]] = found = np.append(places, NOBODY)[numbers]
        values[((numbers != NOBODY) & (found == NOBODY))[:, :2].any(axis=1), :2] = NOBODY
        return type(self)(values)
