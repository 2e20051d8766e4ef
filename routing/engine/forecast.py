"""What each model of a pool is expected to cost and to give, request by request."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats
from routing.engine.inputs import Terms
from routing.engine.learner import Learner
from routing.engine.regression import sigmoid
from routing.engine.words import Words

MAX_LOG_TOKENS = 14.0
MAX_LOG_ODDS = 7.0


@dataclass(frozen=True, eq=False)
class Forecast:
    """Arrays of [requests, models]."""

    log_odds: Floats
    satisfaction: Floats
    output_tokens: Floats
    cost: Floats  # USD.


class Forecaster:
    """A learner joined to a pool's prices."""

    def __init__(self, terms: Terms, learner: Learner) -> None:
        self.learner = learner = learner.for_pool(terms)
        self._weights = np.vstack([learner.satisfaction.coefficients, learner.lengths]).T.copy()
        self._input_usd = np.array([model.prices.input for model in terms.pool]) / 1e6
        self._output_usd = np.array([model.prices.output for model in terms.pool]) / 1e6

    def forecast(self, words: Words, input_tokens: Floats) -> Forecast:
        models = len(self._input_usd)
        linear = self.learner.projection.features(words, input_tokens) @ self._weights
        log_odds = np.maximum(np.minimum(linear[:, :models], MAX_LOG_ODDS), -MAX_LOG_ODDS)
        output_tokens = np.exp(np.minimum(linear[:, models:], MAX_LOG_TOKENS))
        cost = input_tokens[:, None] * self._input_usd + output_tokens * self._output_usd
        return Forecast(log_odds, sigmoid(log_odds), output_tokens, cost)
