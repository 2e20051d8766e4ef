"""Fitting the satisfaction predictor together with the reporting rates, by Fisher scoring.

No library fits this likelihood: most rows have no label, and whether one has depends on the label.
"""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.features import TOPICS
from routing.engine.inputs import Rows, Terms
from routing.engine.labels import Labels
from routing.engine.lengths import USUAL_TOKENS
from routing.engine.regression import Curvature, Design, Prior, logit, sigmoid
from routing.engine.reporting import given_silence

# The prior, in log odds.
TASK_SD = 0.8  # How far the whole pool may be from the target.
MODEL_SD = 0.5
DEARER_IS_BETTER = 0.25
DEARER_SD = 0.2
SHARED_SD = 0.2
OWN_SD = 0.025
CHANGE_SD = 1.0  # How far a model's level may have moved at a divergence.
RATE_MEAN = -2.5
RATE_SD = 1.5
RATE_CHANGE_SD = 1.0

HALF_LIFE = 40_000  # Requests after which evidence counts half.
MAX_STEPS = 12


@dataclass(frozen=True, eq=False)
class Fit:
    coefficients: Floats  # [models, features], of the log odds.
    level_covariance: Floats  # [models, models], of the intercepts.
    rates: Floats  # Complaint and praise.


def dearness(terms: Terms) -> Floats:
    """Each model's log price, standardised across the pool."""
    prices = np.array([m.input_usd_per_mtok + m.output_usd_per_mtok for m in terms.pool]) * USUAL_TOKENS
    logs = np.log(prices + max(prices.max() * 1e-3, 1e-9))
    return np.asarray((logs - logs.mean()) / max(logs.std(), 0.5))


def prior_levels(terms: Terms) -> tuple[Floats, Floats]:
    """The mean and covariance of each model's log odds before any label: a dearer model is probably better."""
    dear = dearness(terms)
    covariance = TASK_SD**2 + DEARER_SD**2 * np.outer(dear, dear) + MODEL_SD**2 * np.eye(len(dear))
    return logit(min(max(terms.target, 0.1), 0.95)) + DEARER_IS_BETTER * dear, covariance


def _prior(terms: Terms) -> Prior:
    decay = np.append(1, 1 / np.sqrt(1 + np.arange(TOPICS) / 4))
    slopes = Prior.tied(*prior_levels(terms), np.append(SHARED_SD * decay, 0), np.append(OWN_SD * decay, CHANGE_SD))
    rate_sd = np.array([RATE_SD, RATE_SD, RATE_CHANGE_SD, RATE_CHANGE_SD])
    return slopes.joined(Prior(np.array([RATE_MEAN, RATE_MEAN, 0, 0]), np.diag(rate_sd**-2)))


def fit_satisfaction(
    terms: Terms, rows: Rows, features: Floats, changed_at: Ints, reporting_changed_at: int, start: Fit | None
) -> Fit:
    """Find the posterior's mode and curvature. Rows are sorted by model.

    Rows from before a model's change get a level of their own, and rows from before a change in reporting get rates
    of their own. So they still teach what has not changed, and no longer teach what has.
    """
    outdated = rows.ordinal < changed_at[rows.model]
    design = Design(np.column_stack([features, outdated]), rows.model, len(terms.pool))
    weight = 0.5 ** ((rows.ordinal.max(initial=0) - rows.ordinal) / HALF_LIFE)
    likelihood = _Likelihood(design, Labels.of(rows), weight, rows.ordinal < reporting_changed_at)
    prior = _prior(terms)
    point = prior.mean.copy()
    if start is not None:
        point[:-4].reshape(design.shape)[:, :-1] = start.coefficients
        point[-4:-2] = [logit(rate) for rate in start.rates]
    for _ in range(MAX_STEPS):
        information = prior.precision.copy()
        gradient = likelihood.score(point, information) + prior.pull(point)
        curvature = Curvature(information)
        step = curvature.solve(gradient)
        point += step / max(1, np.abs(step).max())
        if step @ gradient < 1.0:
            break
    levels = np.arange(len(terms.pool)) * design.shape[1]
    covariance = curvature.solve(np.eye(len(point))[:, levels])[levels]
    return Fit(point[:-4].reshape(design.shape)[:, :-1], covariance, sigmoid(point[-4:-2]))


@dataclass(frozen=True, eq=False)
class _Likelihood:
    design: Design
    labels: Labels
    weight: Floats
    earlier: Bools  # Before the last change in reporting.

    def score(self, point: Floats, information: Floats) -> Floats:
        """Return the gradient at `point`, and add the expected information to `information`.

        The point ends with the two rates' log odds, then how each differed before the last change.
        """
        labels, weight = self.labels, self.weight
        p = sigmoid(self.design.predict(point[:-4].reshape(self.design.shape)).astype(np.float64))
        by_era = sigmoid(np.column_stack([point[-4:-2], point[-4:-2] + point[-2:]]))
        r0, r1 = by_era.take(self.earlier, axis=1) * labels.listened
        silent = given_silence(p, r0, r1)
        happy = np.where(labels.audited, labels.verdict, np.where(labels.known, labels.praise, silent))
        # Information is what full labels would give, less what silence hides.
        hidden = weight * ~labels.audited * (1 - r0 * (1 - p) - r1 * p) * silent * (1 - silent)
        self.design.add_information(information, np.maximum(weight * p * (1 - p) - hidden, 0))
        lean = self._by_era(r0, -r1)
        full = self._by_era(weight * (1 - p) * r0 * (1 - r0), weight * p * r1 * (1 - r1)).sum(axis=1)
        cross = -self.design.sums(lean * hidden)
        information[-4:, :-4] += cross
        information[:-4, -4:] += cross.T
        information[-4:, -4:] += np.diag(full) + np.diag(full[2:], 2) + np.diag(full[2:], -2) - lean * hidden @ lean.T
        rates = self._by_era(labels.complaint - r0 * (1 - happy), labels.praise - r1 * happy) @ weight
        return np.append(self.design.sums(weight * (happy - p)), rates)

    def _by_era(self, complaint: Floats, praise: Floats) -> Floats:
        return np.array([complaint, praise, complaint * self.earlier, praise * self.earlier])
