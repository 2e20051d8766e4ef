"""Fitting the satisfaction predictor together with the reporting rates, by Fisher scoring.

No library fits this likelihood: most rows have no label, and whether one has depends on the label.
"""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats, Index, Ints
from routing.engine.features import TOPICS
from routing.engine.inputs import Rows, Terms
from routing.engine.likelihood import RATE_TERMS, Likelihood, rate_prior
from routing.engine.regression import Curvature, Design, Prior, logit, logit_of, sigmoid

# The prior, in log odds.
TASK_SD = 0.8  # How far the whole pool may be from the target.
TASK_SD_WITH_FILE = 3.0  # A file says more of the level than the wish for a target does.
MODEL_SD = 0.55
DEARER_IS_BETTER = 0.6  # For each standard deviation of log price.
DEARER_SD = 0.15
SHARED_SD = 0.22  # The slope of the first topic that all models share, and each model's own part of it.
OWN_SD = 0.07
CHANGE_SD = 1.0  # How far a model's level may have moved at a divergence.
FILE_SD = 0.5  # How far a file's prompts may be easier or harder than live traffic.
# Length matters more than any one topic, and later topics matter less.
_RELEVANCE = np.array([1.2, *(1 / np.sqrt(1 + np.arange(TOPICS) / 4)), 1.6])

HALF_LIFE = 40_000  # Requests after which evidence counts half.
EXAMPLE_WEIGHT = 0.85  # Several models on one prompt say less than they would on separate prompts.
MAX_STEPS = 12


@dataclass(frozen=True, eq=False)
class Fit:
    coefficients: Floats  # [models, features], of the log odds.
    level_covariance: Floats  # [models, models], of the intercepts.
    rates: Floats  # Complaint and praise.


@dataclass(frozen=True, eq=False)
class Effects:
    """What is known of each row beside its request: log odds = offset + factor · the request's + effects · columns."""

    columns: Floats  # [rows, effects]
    offset: Floats
    factor: Floats
    prior: Floats  # [3, effects]: the mean, and the two doubts that `Prior.tied` takes.

    @classmethod
    def none(cls, rows: int) -> Effects:
        return cls(np.zeros((rows, 0)), np.zeros(rows), np.ones(rows), np.zeros((3, 0)))

    def __getitem__(self, rows: Index) -> Effects:
        return Effects(self.columns[rows], self.offset[rows], self.factor[rows], self.prior)


@dataclass(frozen=True, eq=False)
class Posterior:
    fit: Fit
    effects: Floats  # [models, effects]
    effect_covariance: Floats  # [models, 1 + effects, 1 + effects], with the intercept first.


def slope_doubts() -> tuple[Floats, Floats]:
    """The part that all models share, and each model's own."""
    return SHARED_SD * _RELEVANCE, OWN_SD * _RELEVANCE


def dearness(terms: Terms) -> Floats:
    """Each model's log price, standardised across the pool."""
    prices = terms.list_prices
    logs = np.log(prices + max(prices.max() * 1e-3, 1e-9))
    return np.asarray((logs - logs.mean()) / max(logs.std(), 0.5))


def prior_levels(terms: Terms, task_sd: float = TASK_SD) -> tuple[Floats, Floats]:
    """The mean and covariance of each model's log odds before any label: a dearer model is probably better."""
    dear = dearness(terms)
    covariance = task_sd**2 + DEARER_SD**2 * np.outer(dear, dear) + MODEL_SD**2 * np.eye(len(dear))
    return logit(min(max(terms.target, 0.1), 0.95)) + DEARER_IS_BETTER * dear, covariance


def fit_satisfaction(
    terms: Terms,
    rows: Rows,
    features: Floats,
    effects: Effects,
    changed_at: Ints,
    reporting_changed_at: int,
    start: tuple[Fit, Floats] | None,
) -> Posterior:
    """Find the posterior's mode and curvature. Rows are sorted by model.

    Rows from before a model's change get a level of their own, and rows from before a change in reporting get rates
    of their own. So they still teach what has not changed, and no longer teach what has. A row without words
    has the difficulty that was logged with it in their place, or a model that got the easy ones would seem better.
    """
    outdated = rows.ordinal < changed_at[rows.model]
    ease, unread = -logit_of(rows.difficulty), ~features[:, 2:].any(axis=1) & ~rows.example
    logged_ease = unread * (ease - ease[unread].mean()) if 0 < unread.sum() < len(rows) else np.zeros(len(rows))
    models, width, seen = len(terms.pool), features.shape[1], effects.columns.any(axis=0)
    columns = [features * effects.factor[:, None], effects.columns[:, seen], logged_ease, rows.imported, outdated]
    design = Design(np.column_stack(columns), rows.model, models, effects.offset)
    mean, shared, own = effects.prior
    weight = 0.5 ** ((rows.ordinal.max(initial=0) - rows.ordinal) / HALF_LIFE) * np.where(
        rows.example, EXAMPLE_WEIGHT, 1
    )
    likelihood = Likelihood.of(design, rows, weight, reporting_changed_at)
    shared_sd = np.concatenate([slope_doubts()[0], shared[seen], [1, FILE_SD, 0]])
    own_sd = np.concatenate([slope_doubts()[1], own[seen], [OWN_SD, FILE_SD / 3, CHANGE_SD]])
    task_sd = TASK_SD_WITH_FILE if rows.imported.any() else TASK_SD
    prior = Prior.tied(*prior_levels(terms, task_sd), shared_sd, own_sd)
    prior.mean.reshape(design.shape)[:, width:-3] = mean[seen]
    prior = prior.joined(rate_prior())
    point = prior.mean.copy()
    coefficients, rates = point[:-RATE_TERMS].reshape(design.shape)[:, :-3], point[-RATE_TERMS:][:2]  # Views.
    if start is not None:
        coefficients[:] = np.hstack([start[0].coefficients, start[1][:, seen]])
        rates[:] = [logit(rate) for rate in start[0].rates]
    curvature = _climb(point, likelihood, prior)
    wanted = np.arange(models)[:, None] * design.shape[1] + np.append(0, width + np.arange(seen.sum()))
    covariance = curvature.solve(np.eye(len(point))[:, wanted.ravel()])[wanted.ravel()].reshape(2 * wanted.shape)
    shift, factors = likelihood.calibration(point)
    coefficients[:, 0] += shift
    # An effect that no row shows stays as its prior has it.
    found = np.tile(mean, (models, 1))
    found[:, seen] = coefficients[:, width:]
    doubts = np.tile(np.diag(np.append(0, shared**2 + own**2)), (models, 1, 1))
    doubts[np.ix_(np.arange(models), *[np.append(True, seen)] * 2)] = np.einsum("mimj->mij", covariance)
    fit = Fit(coefficients[:, :width].copy(), covariance[:, 0, :, 0], np.minimum(sigmoid(rates) * factors, 0.99))
    return Posterior(fit, found, doubts)


def _climb(point: Floats, likelihood: Likelihood, prior: Prior) -> Curvature:
    """Move `point`, in place, until a further step would be well within the posterior's spread."""
    for _ in range(MAX_STEPS):
        information = prior.precision.copy()
        gradient = likelihood.score(point, information) + prior.pull(point)
        curvature = Curvature(information)
        step = curvature.solve(gradient)
        point += step / max(1, np.abs(step).max())
        if step @ gradient < 2:
            break
    return curvature
