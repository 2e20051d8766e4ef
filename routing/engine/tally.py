"""Named sums that can be added across rows, periods and models."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from routing.engine.arrays import Floats

_STORED = np.dtype("<f8")


class Tally:
    """Additive float64 columns, named by a subclass. The last axis of `values` runs over them.

    They are stored by position, so a new column goes last, and none is removed.

    >>> class Calls(Tally):
    ...     COLUMNS = ("calls", "usd")
    >>> Calls.of(calls=[1, 1], usd=[0.25, 0.5]).total()["usd"].item()
    0.75
    """

    COLUMNS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, values: ArrayLike) -> None:
        self.values: Floats = np.asarray(values, dtype=np.float64)
        if self.values.shape[-1:] != (len(self.COLUMNS),):
            raise ValueError(f"{type(self).__name__} has {len(self.COLUMNS)} columns, not shape {self.values.shape}.")

    def __getitem__(self, name: str) -> Floats:
        return self.values[..., self.COLUMNS.index(name)]

    @classmethod
    def of(cls, **columns: ArrayLike) -> Self:
        """Build from columns by name. Those left out are zero."""
        values = np.zeros((*np.broadcast(0, *columns.values()).shape, len(cls.COLUMNS)))
        for name, column in columns.items():
            values[..., cls.COLUMNS.index(name)] = column
        return cls(values)

    def to_bytes(self) -> bytes:
        """One row, without its last zeros."""
        filled = self.values.nonzero()[0]  # np.trim_zeros takes twenty times as long.
        return self.values[: filled[-1] + 1].astype(_STORED).tobytes() if len(filled) else b""

    @classmethod
    def from_bytes(cls, rows: Sequence[bytes | memoryview]) -> Self:
        """Stored rows. A column that was added after a row was stored reads as zero."""
        size = len(cls.COLUMNS) * _STORED.itemsize
        padded = b"".join([bytes(row).ljust(size, b"\0") for row in rows])
        return cls(np.frombuffer(padded, _STORED).reshape(len(rows), len(cls.COLUMNS)))

    def first_columns(self, counts: Floats) -> Self:
        """With all but each row's first `counts` columns at zero."""
        return type(self)(self.values * (np.arange(len(self.COLUMNS)) < counts[:, None]))

    def total(self) -> Self:
        """The sum over every axis but the columns."""
        return type(self)(self.values.reshape(-1, len(self.COLUMNS)).sum(axis=0))
