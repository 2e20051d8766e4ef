"""A reader as named arrays, for the predictor's file."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from routing.engine.cascade import signals
from routing.engine.cascade.reader import Reader
from routing.engine.cascade.stages import VERIFIER, Stages, new_stages
from routing.engine.features import FEATURES


def reader_arrays(reader: Reader | None) -> dict[str, Any]:
    if reader is None:
        return {}
    own = {f"reader_{name}": np.asarray(each) for name, each in vars(reader).items() if name != "stages"}
    return own | {f"stage_{name}": each for name, each in vars(reader.stages).items()}


def reader_from(arrays: Mapping[str, NDArray[Any]], models: int) -> Reader | None:
    """Raises ValueError, or LookupError."""
    if "stage_lead" not in arrays:
        return None
    lead, aid, effects = arrays["stage_lead"], arrays["stage_aid"], signals.prior(models).shape[1]
    like = Reader(
        edges=np.zeros((models, 2, len(signals.LENGTH_RANKS))),
        stages=new_stages(np.zeros(len(lead), int), np.zeros(len(lead), int), models, FEATURES),
        rejections=np.zeros((models, FEATURES)),
        rejection_rate=0.0,
        effects=np.zeros((models, effects)),
        covariance=np.zeros((models, 1 + effects, 1 + effects)),
    )
    for name, wanted in reader_arrays(like).items():
        found = arrays[name]
        if (found.shape, found.dtype.kind) != (wanted.shape, wanted.dtype.kind) or not np.isfinite(found).all():
            raise ValueError(f"The snapshot's {name} is not a finite array of shape {wanted.shape}.")
    if not ((lead >= 0) & (lead < models) & (aid >= VERIFIER) & (aid < models)).all():
        raise ValueError("The snapshot's cascade names a model that is not in its pool.")
    return Reader(
        stages=Stages(*(arrays[f"stage_{each.name}"] for each in fields(Stages))),
        rejection_rate=float(arrays["reader_rejection_rate"]),
        **{name: arrays[f"reader_{name}"] for name in ("edges", "rejections", "effects", "covariance")},
    )
