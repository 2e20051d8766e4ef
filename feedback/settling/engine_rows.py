"""From settlements and their decisions to the engine's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routing.engine.cascade.drafts import Drafts
from routing.engine.inputs import NO_LABEL, Rows
from routing.engine.words import Words

SETTLED = (
    "ordinal",
    "predicted",
    "rating",
    "capped",
    "waited",
    "reviewer",
    "judge",
    "audit",
)
DECIDED = (
    "routed",
    "target",
    "target_error",
    "complaint_rate",
    "praise_rate",
    "probability",
    "audit_probability",
    "ratings_are_random",
    "difficulty",
)
# Only training needs these. Where `columns` lack them, they are NaN.
SIZES = (
    "input_tokens",
    "repeated",
    "moved",
    "calls",
    "estimated_tokens",
    "billed_tokens",
    "cached_tokens",
    "written_tokens",
    "output_tokens",
)

Columns = Mapping[str, NDArray[np.float64]]


def columns_of(names: Sequence[str], values: Sequence[Sequence[Any]]) -> dict[str, NDArray[np.float64]]:
    """Rows of numbers, booleans and None as named columns, with NaN for None."""
    return dict(zip(names, np.array(values, dtype=np.float64).reshape(-1, len(names)).T, strict=True))


def engine_rows(
    columns: Columns, model: NDArray[np.int64], words: Words | None = None, drafts: Drafts | None = None
) -> Rows:
    heard = columns["capped"] == 0

    def labels(name: str) -> NDArray[np.int8]:
        return np.nan_to_num(columns[name], nan=NO_LABEL).astype(np.int8)

    return Rows(
        ordinal=columns["ordinal"].astype(np.int64),
        model=model,
        routed=columns["routed"] == 1,
        target=columns["target"],
        target_error=columns["target_error"],
        predicted=columns["predicted"],
        complaint_rate=columns["complaint_rate"],
        praise_rate=columns["praise_rate"],
        probability=columns["probability"],
        audit_probability=columns["audit_probability"] * columns["audit"],
        rating=np.where(heard, labels("rating"), NO_LABEL).astype(np.int8),
        rating_is_random=columns["ratings_are_random"] == 1,
        waited=(columns["waited"] == 1) & heard,
        reviewer=labels("reviewer"),
        judge=labels("judge"),
        capped=~heard,
        example=np.zeros(len(model), bool),
        score=np.full(len(model), np.nan),
        difficulty=columns["difficulty"],
        drafts=(drafts or Drafts.none(len(model))).values,
        words=words,
        **{name: columns.get(name, np.full(len(model), np.nan)) for name in SIZES},
    )
