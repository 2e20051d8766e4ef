"""The trained predictor, and its form in a snapshot."""

import io
from dataclasses import dataclass, replace
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from routing.engine.arrays import Floats
from routing.engine.features import FEATURES, TOPICS, Projection
from routing.engine.inputs import Terms
from routing.engine.lengths import USUAL_TOKENS
from routing.engine.likelihood import RATE_MEAN
from routing.engine.regression import sigmoid
from routing.engine.satisfaction import MODEL_SD, Fit, prior_levels
from routing.engine.words import BUCKETS, Vocabulary

FORMAT = 1


@dataclass(frozen=True)
class Quality:
    """How the predictions made with recent decisions compare with the audits that came after them."""

    labels: int = 0
    log_loss: float | None = None
    accuracy: float | None = None
    calibration_error: float | None = None


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: int = Field(ge=FORMAT, le=FORMAT)
    keys: tuple[str, ...] = Field(min_length=1)
    projected_at: int
    trained_at: int
    quality: Quality


@dataclass(frozen=True, eq=False)
class Learner:
    """Predicts each model's chance of satisfying the user, and the length of its answer."""

    keys: tuple[str, ...]
    projection: Projection
    satisfaction: Fit
    lengths: Floats  # [models, features], of log output tokens.
    projected_at: int = 0  # How many decisions the task had when the projection was fitted.
    trained_at: int = 0
    quality: Quality = Quality()

    @property
    def complaint_rate(self) -> float:
        return float(self.satisfaction.rates[0])

    @property
    def praise_rate(self) -> float:
        return float(self.satisfaction.rates[1])

    @classmethod
    def untrained(cls, terms: Terms) -> "Learner":
        levels, covariance = prior_levels(terms)
        constant = np.eye(FEATURES)[0]
        fit = Fit(np.outer(levels, constant), covariance, sigmoid(np.full(2, RATE_MEAN)))
        return cls(terms.keys, Projection.blank(), fit, np.outer(np.full(len(levels), np.log(USUAL_TOKENS)), constant))

    def for_pool(self, terms: Terms) -> "Learner":
        """The same learner, in the order of another pool. A model that it has not met is taken to be typical."""
        if terms.keys == self.keys:
            return self
        known = np.array([[key == own for own in self.keys] for key in terms.keys])
        new = np.array([key not in self.keys for key in terms.keys])
        blend = np.where(new[:, None], 1 / len(self.keys), known)
        covariance = blend @ self.satisfaction.level_covariance @ blend.T + np.diag(new * MODEL_SD**2)
        fit = Fit(blend @ self.satisfaction.coefficients, covariance, self.satisfaction.rates)
        return replace(self, keys=terms.keys, satisfaction=fit, lengths=blend @ self.lengths)

    def to_bytes(self) -> bytes:
        header = _Header(
            format=FORMAT, **{name: getattr(self, name) for name in _Header.model_fields.keys() - {"format"}}
        )
        buffer = io.BytesIO()
        np.savez(
            buffer,
            header=np.frombuffer(header.model_dump_json().encode(), np.uint8),
            idf=self.projection.vocabulary.idf,
            basis=self.projection.vocabulary.basis.astype(np.float16),
            centre=self.projection.centre,
            scale=self.projection.scale,
            lengths=self.lengths,
            **vars(self.satisfaction),
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, blob: bytes) -> "Learner":
        """Load what `to_bytes` gave, or raise ValueError."""
        try:
            arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(blob), allow_pickle=False))
            header = _Header.model_validate_json(arrays["header"].tobytes())
            _check(arrays, len(header.keys))
        except (BadZipFile, EOFError, KeyError, NotImplementedError, OSError, RuntimeError) as error:
            raise ValueError(f"The snapshot's predictor cannot be read: {error!r}.") from error
        vocabulary = Vocabulary(arrays["idf"], arrays["basis"].astype(np.float32))
        return cls(
            projection=Projection(vocabulary, arrays["centre"], arrays["scale"]),
            satisfaction=Fit(arrays["coefficients"], arrays["level_covariance"], arrays["rates"]),
            lengths=arrays["lengths"],
            **{name: value for name, value in header if name != "format"},
        )


def _check(arrays: dict[str, Floats], models: int) -> None:
    shapes = {
        "idf": (BUCKETS,),
        "basis": (BUCKETS, TOPICS),
        "centre": (FEATURES,),
        "scale": (FEATURES,),
        "lengths": (models, FEATURES),
        "coefficients": (models, FEATURES),
        "level_covariance": (models, models),
        "rates": (2,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or arrays[name].dtype.kind != "f" or not np.isfinite(arrays[name]).all():
            raise ValueError(f"The snapshot's {name} is not a finite array of shape {shape}.")
    if not ((arrays["rates"] >= 0) & (arrays["rates"] <= 1)).all():
        raise ValueError("The snapshot's reporting rates are not between 0 and 1.")
    if np.linalg.eigvalsh(arrays["level_covariance"]).min() <= 0:
        raise ValueError("The snapshot's level_covariance is not positive definite.")
