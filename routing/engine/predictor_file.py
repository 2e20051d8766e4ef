"""A trained predictor as a snapshot stores it. One of an earlier format is brought up to date as it is read."""

import io
import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from routing.engine.arrays import Floats
from routing.engine.cascade.stored import reader_arrays, reader_from
from routing.engine.features import FEATURES, TOPICS, Projection
from routing.engine.learner import Learner, Quality
from routing.engine.satisfaction import Fit
from routing.engine.token_habits import TokenHabits
from routing.engine.words import BUCKETS, WORD_FORMAT, Vocabulary

Arrays = dict[str, Floats]


def _from_format_1(header: dict[str, Any], arrays: Arrays) -> None:
    """It read the whole conversation, had no feature for the question's length, and took the estimate for the bill."""
    header["word_format"] = 1
    for name in ("centre", "scale", "lengths", "coefficients"):
        arrays[name] = np.insert(arrays[name], arrays[name].shape[-1], 0, axis=-1)
    # A label at a satisfaction of 70% adds 0.21 to the precision of a level, and the prior gave about 4.
    arrays["labels"] = np.maximum(1 / np.diag(arrays["level_covariance"]) - 4, 0) / 0.21
    arrays["habits"] = TokenHabits.assumed(len(header["keys"])).as_array()


# Each turns its format into the next. To change what is stored, add one.
_UPGRADES: tuple[Callable[[dict[str, Any], Arrays], None], ...] = (_from_format_1,)
FORMAT = len(_UPGRADES) + 1


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    keys: tuple[str, ...] = Field(min_length=1)
    word_format: int = Field(ge=1, le=WORD_FORMAT)
    projected_at: int
    trained_at: int
    quality: Quality


def to_bytes(learner: Learner) -> bytes:
    header = _Header(**{name: getattr(learner, name) for name in _Header.model_fields}).model_dump(mode="json")
    buffer = io.BytesIO()
    np.savez(
        buffer,
        header=np.frombuffer(json.dumps(header | {"format": FORMAT}).encode(), np.uint8),
        idf=learner.projection.vocabulary.idf,
        basis=learner.projection.vocabulary.basis.astype(np.float16),
        centre=learner.projection.centre,
        scale=learner.projection.scale,
        lengths=learner.lengths,
        habits=learner.habits.as_array(),
        labels=learner.labels,
        **vars(learner.satisfaction),
        **reader_arrays(learner.reader),
    )
    return buffer.getvalue()


def from_bytes(blob: bytes) -> Learner:
    """Load what `to_bytes` gave, in this release or an earlier one, or raise ValueError."""
    try:
        arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(blob), allow_pickle=False))
        stored = json.loads(arrays["header"].tobytes())
        if stored["format"] not in range(1, FORMAT + 1):
            raise ValueError("The snapshot's predictor comes from a later release.")
        for upgrade in _UPGRADES[stored["format"] - 1 :]:
            upgrade(stored, arrays)
        header = _Header.model_validate(stored)
        _check(arrays, len(header.keys))
        reader = reader_from(arrays, len(header.keys))
    except (BadZipFile, EOFError, LookupError, NotImplementedError, OSError, RuntimeError, TypeError) as error:
        raise ValueError(f"The snapshot's predictor cannot be read: {error!r}.") from error
    vocabulary = Vocabulary(arrays["idf"], arrays["basis"].astype(np.float32))
    return Learner(
        projection=Projection(vocabulary, arrays["centre"], arrays["scale"]),
        satisfaction=Fit(arrays["coefficients"], arrays["level_covariance"], arrays["rates"]),
        lengths=arrays["lengths"],
        habits=TokenHabits(*arrays["habits"].T),
        labels=arrays["labels"],
        reader=reader,
        **{name: getattr(header, name) for name in _Header.model_fields},
    )


def _check(arrays: Arrays, models: int) -> None:
    shapes = {
        "idf": (BUCKETS,),
        "basis": (BUCKETS, TOPICS),
        "centre": (FEATURES,),
        "scale": (FEATURES,),
        "lengths": (models, FEATURES),
        "coefficients": (models, FEATURES),
        "level_covariance": (models, models),
        "habits": (models, len(fields(TokenHabits))),
        "labels": (models,),
        "rates": (2,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or arrays[name].dtype.kind != "f" or not np.isfinite(arrays[name]).all():
            raise ValueError(f"The snapshot's {name} is not a finite array of shape {shape}.")
    if not ((arrays["rates"] >= 0) & (arrays["rates"] <= 1)).all():
        raise ValueError("The snapshot's reporting rates are not between 0 and 1.")
    if np.linalg.eigvalsh(arrays["level_covariance"]).min() <= 0:
        raise ValueError("The snapshot's level_covariance is not positive definite.")
