"""Exploration: each choice is made on a draw from the posterior, so it fades as the models become known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.assessment import Assessment
from routing.engine.inputs import Terms
from routing.engine.learner import Learner
from routing.engine.satisfaction import dearness
from routing.engine.state import Watch

DRAWS = 32
# These are in posterior standard deviations of a model's level.
DRAW_SCALE = 0.22
BOLDNESS_PER_ERROR = 0.35  # For each standard error that the task is behind, up to two.
DEAR_BOLDNESS = 0.2  # More of that goes to the dear models, which are likelier to close the gap.
NEWCOMER_BOLDNESS = 2.0
NEWCOMER_REQUESTS = 3_000


def boldness(terms: Terms, assessment: Assessment, watch: Watch, counted: int) -> dict[str, float]:
    """The benefit of the doubt that each model gets, by key. A backlog reopens exploration, and so does joining."""
    behind = min(assessment.backlog / max(assessment.answers, 1) / max(assessment.standard_error, 1e-9), 2)
    usual = behind * (BOLDNESS_PER_ERROR + DEAR_BOLDNESS * dearness(terms))
    newcomers = {key for key, at in watch.joined_at.items() if counted < at + NEWCOMER_REQUESTS}
    return {
        key: NEWCOMER_BOLDNESS if key in newcomers else float(own) for key, own in zip(terms.keys, usual, strict=True)
    }


def doubt_of(learner: Learner) -> Floats:
    """The covariance of the models' levels, less the doubt about their common level, which no choice depends on."""
    covariance = learner.satisfaction.level_covariance
    return np.asarray(covariance - 1 / np.linalg.inv(covariance).sum() + 1e-8 * np.eye(len(covariance)))


@dataclass(frozen=True, eq=False)
class Exploration:
    """Shifts of each model's log odds: one for the usual choice, and one for each Thompson draw.

    A model that may have only a share of the requests is closed in the rest of the draws.
    """

    lean: Floats  # [models]
    draws: Floats  # [DRAWS, models]
    closed: Bools  # [DRAWS, models]

    @classmethod
    def of(cls, learner: Learner, boldness: Mapping[str, float], seed: int) -> Exploration:
        doubt = doubt_of(learner)
        lean = np.sqrt(np.diag(doubt)) * np.array([boldness.get(key, 0) for key in learner.keys])
        half = np.random.default_rng(seed).standard_normal((DRAWS // 2, len(doubt))) @ np.linalg.cholesky(doubt).T
        draws = lean + DRAW_SCALE * np.vstack([half, -half])
        return cls(lean, draws, np.zeros(draws.shape, bool))

    def within(self, allowance: Floats, seed: int) -> Exploration:
        """A share that lies between two whole numbers of draws is rounded by chance."""
        places = (np.arange(DRAWS) + np.random.default_rng([seed, 1]).random()) / DRAWS
        return replace(self, closed=places[:, None] >= allowance)

    def in_turn(self, requests: int) -> Ints:
        """A draw for each of some requests."""
        return np.arange(requests) % DRAWS
