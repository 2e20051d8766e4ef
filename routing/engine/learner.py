"""The trained predictor."""

from dataclasses import dataclass, replace

import numpy as np

from routing.engine.arrays import Bools, Floats
from routing.engine.cascade.reader import Reader
from routing.engine.features import FEATURES, Projection
from routing.engine.inputs import Terms
from routing.engine.lengths import USUAL_TOKENS
from routing.engine.likelihood import RATE_MEAN
from routing.engine.regression import sigmoid
from routing.engine.satisfaction import MODEL_SD, Fit, prior_levels
from routing.engine.token_habits import TokenHabits
from routing.engine.words import WORD_FORMAT

KNOWN_BY = 30  # Labels. Until a model has this many, each of its answers is audited.


@dataclass(frozen=True)
class Quality:
    """How the predictions made with recent decisions compare with the audits that came after them."""

    labels: int = 0
    log_loss: float | None = None
    accuracy: float | None = None
    calibration_error: float | None = None


@dataclass(frozen=True, eq=False)
class Learner:
    """Predicts each model's chance of satisfying the user, and what it will bill."""

    keys: tuple[str, ...]
    projection: Projection
    satisfaction: Fit
    lengths: Floats  # [models, features], of log output tokens.
    habits: TokenHabits
    labels: Floats  # [models]: what the evidence on each is worth in verdicts, since it last changed.
    reader: Reader | None = None  # Where drafts have been read, or the application rejects replies.
    word_format: int = WORD_FORMAT  # Of the counts that it reads.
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
    def untrained(cls, terms: Terms) -> Learner:
        levels, covariance = prior_levels(terms)
        constant = np.eye(FEATURES)[0]
        fit = Fit(np.outer(levels, constant), covariance, sigmoid(np.full(2, RATE_MEAN)))
        lengths = np.outer(np.full(len(levels), np.log(USUAL_TOKENS)), constant)
        return cls(
            terms.keys, Projection.blank(), fit, lengths, TokenHabits.assumed(len(levels)), np.zeros(len(levels))
        )

    def for_pool(self, terms: Terms) -> Learner:
        """The same learner, in the order of another pool. A model that it has not met is taken to be typical."""
        if terms.keys == self.keys:
            return self
        known = np.array([[key == own for own in self.keys] for key in terms.keys])
        new = np.array([key not in self.keys for key in terms.keys])
        blend = np.where(new[:, None], 1 / len(self.keys), known)
        covariance = blend @ self.satisfaction.level_covariance @ blend.T + np.diag(new * MODEL_SD**2)
        fit = Fit(blend @ self.satisfaction.coefficients, covariance, self.satisfaction.rates)
        habits = TokenHabits(*(blend @ self.habits.as_array()).T)
        return replace(
            self,
            keys=terms.keys,
            satisfaction=fit,
            lengths=blend @ self.lengths,
            habits=habits,
            labels=known @ self.labels,
            reader=None,
        )


def reader_for(terms: Terms, learner: Learner) -> Reader | None:
    """A cascade that was switched off makes no plans, even before the next training."""
    if learner.reader is None or terms.cascade:
        return learner.reader
    return replace(learner.reader, stages=learner.reader.stages[:0])


def known_models(terms: Terms, learner: Learner) -> Bools:
    return np.asarray((learner.labels >= KNOWN_BY) | (np.arange(len(terms.pool)) == terms.safe))
