"""What each model of a pool is expected to cost and to give, request by request."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats
from routing.engine.costs import JudgePrice, PriceTable
from routing.engine.inputs import Requests, Terms
from routing.engine.learner import Learner
from routing.engine.regression import sigmoid

MAX_LOG_TOKENS = 14.0
MAX_LOG_ODDS = 7.0


@dataclass(frozen=True, eq=False)
class Forecast:
    """Arrays of [requests, models]."""

    log_odds: Floats
    satisfaction: Floats
    cost: Floats  # USD for the whole turn, since the first choice of a tool loop buys all of it.
    tokens: tuple[Floats, Floats, Floats, Floats]  # Of the turn's mean call, in the order of `Tokens`.
    features: Floats  # [requests, features]
    verifier: JudgePrice | None

    @property
    def verifier_cost(self) -> Floats:
        """[requests]: infinite where there is none."""
        if self.verifier is None:
            return np.full(len(self.cost), np.inf)
        return np.asarray(self.verifier.usd((self.tokens[0] + self.tokens[1]).mean(axis=1)))


class Forecaster:
    """A learner joined to a pool's prices."""

    def __init__(self, terms: Terms, learner: Learner) -> None:
        self.learner = learner = learner.for_pool(terms)
        self._weights = np.vstack([learner.satisfaction.coefficients, learner.lengths]).T.copy()
        self._verifier = terms.verifier
        self._prices = PriceTable([model.prices for model in terms.pool])

    def forecast(self, requests: Requests) -> Forecast:
        models, habits = len(self.learner.keys), self.learner.habits
        features = self.learner.projection.features(requests)
        linear = features @ self._weights
        unbounded = linear[:, :models]
        capped = np.minimum(unbounded, MAX_LOG_ODDS)
        log_odds = np.maximum(capped, -MAX_LOG_ODDS)
        sent, cached, written = habits.mean_call(requests)
        tokens = sent, np.exp(np.minimum(linear[:, models:], MAX_LOG_TOKENS)) / habits.calls, cached, written
        cost = self._prices.usd(*tokens) * habits.calls
        return Forecast(log_odds, sigmoid(log_odds), cost, tokens, features, self._verifier)
