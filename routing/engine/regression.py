"""One linear model per pool model, tied together by a prior so that each learns from the others' requests."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve

from routing.engine.arrays import Floats, Ints


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * log_odds))


def logit(probability: float) -> float:
    """The log odds, kept finite.

    >>> logit(0.5)
    0.0
    """
    return float(logit_of(np.array(probability)))


def logit_of(probabilities: Floats) -> Floats:
    bounded = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.asarray(np.log(bounded / (1 - bounded)))


class Design:
    """Features of rows that are sorted by the model that answered. Coefficients are [models, features]."""

    def __init__(self, features: Floats, model: Ints, models: int, offset: Floats | float = 0) -> None:
        self._features, self._offset = features.astype(np.float32), np.asarray(offset, np.float32)
        self._blocks = [slice(*ends) for ends in pairwise(np.searchsorted(model, np.arange(models + 1)))]
        self.shape = (models, features.shape[1])

    def predict(self, coefficients: Floats) -> Floats:
        own = zip(self._blocks, coefficients.astype(np.float32), strict=True)
        return np.asarray(np.concatenate([self._features[rows] @ weights for rows, weights in own]) + self._offset)

    def sums(self, values: Floats) -> Floats:
        """Each coefficient's sum of feature times value, for values of shape [..., rows]."""
        values = values.astype(np.float32, copy=False)
        return np.concatenate([values[..., rows] @ self._features[rows] for rows in self._blocks], axis=-1)

    def add_information(self, matrix: Floats, weight: Floats) -> None:
        """Add the weighted products of features to each model's block of `matrix`."""
        scaled = self._features * np.sqrt(weight, dtype=np.float32)[:, None]
        width = self.shape[1]
        for start, rows in zip(range(0, len(matrix), width), self._blocks, strict=False):
            matrix[start : start + width, start : start + width] += scaled[rows].T @ scaled[rows]


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal prior over flattened coefficients."""

    mean: Floats
    precision: Floats

    @classmethod
    def tied(cls, levels: Floats, level_covariance: Floats, shared_sd: Floats, own_sd: Floats) -> Prior:
        """Each slope is a part that all models share plus a part of their own. The intercept comes first."""
        models, width = len(levels), 1 + len(shared_sd)
        slopes = shared_sd[:, None, None] ** 2 + own_sd[:, None, None] ** 2 * np.eye(models)
        precision = np.zeros((models, width, models, width))
        precision[:, np.arange(width), :, np.arange(width)] = np.linalg.inv(np.vstack([[level_covariance], slopes]))
        mean = np.zeros((models, width))
        mean[:, 0] = levels
        return cls(mean.ravel(), precision.reshape(mean.size, mean.size))

    def joined(self, other: Prior) -> Prior:
        """This prior and an independent one over further coefficients."""
        size = len(self.mean)
        precision = np.zeros((size + len(other.mean),) * 2)
        precision[:size, :size], precision[size:, size:] = self.precision, other.precision
        return Prior(np.append(self.mean, other.mean), precision)

    def pull(self, coefficients: Floats) -> Floats:
        """The gradient of the log density."""
        return np.asarray(self.precision @ (self.mean - coefficients))


class Curvature:
    """A factorised information matrix, whose inverse is the posterior covariance."""

    def __init__(self, information: Floats) -> None:
        self._factor = cho_factor(information, check_finite=False)

    def solve(self, vectors: Floats) -> Floats:
        return np.asarray(cho_solve(self._factor, vectors, check_finite=False))


def fit_logistic(design: Design, outcomes: Floats, prior: Prior, steps: int = 4) -> Floats:
    """Coefficients for outcomes from 0 to 1 that are all known, by Newton's method."""
    point = prior.mean
    for _ in range(steps):
        chance, information = sigmoid(design.predict(point.reshape(design.shape))), prior.precision.copy()
        design.add_information(information, chance * (1 - chance))
        step = Curvature(information).solve(design.sums(outcomes - chance) + prior.pull(point))
        point = point + step / max(1, np.abs(step).max() / 2)
    return point.reshape(design.shape)
