"""Which models are worth trying out of the users' sight, where each label costs a reply and a verdict."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats
from routing.engine.cascade.plans import Gains
from routing.engine.forecast import Forecast
from routing.engine.inputs import Terms
from routing.engine.regression import sigmoid

FIRST_TRIED = 4  # A new task starts with this many of its cheapest models.
FIRST_LABELS = 100  # What a model that may be of use is given at once.
BATCH = 60  # The value of more trials is that of this many.
HORIZON = 30_000  # The turns over which what is learned is taken to pay, or twice those so far.
HOPE = 1.3  # Standard deviations.
USEFUL_SHARE = 0.1
WATCHED = 0.05  # The share of audited requests on which a model that was left after a change is tried.
VERDICTS_PER_TRIAL = 0.7  # Identical replies share one.


def first_tried(terms: Terms) -> Bools:
    others = [model for model in np.argsort(terms.list_prices, kind="stable") if model != terms.safe]
    return np.isin(np.arange(len(terms.pool)), others[:FIRST_TRIED])


@dataclass(frozen=True, eq=False)
class Prospects:
    """What each model might turn out to be, on a sample of requests at the task's price."""

    forecast: Forecast
    price: float
    doubt: Floats  # The standard deviation of each model's level.
    plans: Gains | None = None

    def _gains(self, shift: Floats) -> Floats:
        """[requests, models]: what each model, with its level shifted, would gain over the best of the others."""
        cost = self.forecast.cost + (self.plans.cost - self.price * self.plans.satisfaction if self.plans else 0)
        scores = cost - self.price * self.forecast.satisfaction
        if scores.shape[1] == 1:
            return np.zeros(scores.shape)
        best, second = np.partition(scores, 1, axis=1)[:, :2].T[:, :, None]
        shifted = cost - self.price * sigmoid(self.forecast.log_odds + shift)
        return np.asarray(np.maximum(np.where(scores == best, second, best) - shifted, 0))

    def shares(self, deviations: float = 0) -> Floats:
        """The share of requests that each model would win, if it alone proved this much better."""
        return np.asarray((self._gains(deviations * self.doubt) > 0).mean(axis=0))

    def worth_more_trials(self, judge_usd: float, turns: int, pace: float) -> Bools:
        """Whether a batch of labels is expected to save more than it costs: the knowledge gradient."""
        level = self.forecast.satisfaction.mean(axis=0)
        variance, noise = self.doubt**2, 1 / (BATCH * level * (1 - level))
        moves = variance / np.sqrt(variance + noise)
        down, same, up = (self._gains(step * moves).mean(axis=0) for step in (-np.sqrt(3), 0, np.sqrt(3)))
        gain = (down + up - 2 * same) / 6 * min(max(HORIZON, 2 * turns), 3 * pace)
        return np.asarray(gain > BATCH * (self.forecast.cost.mean(axis=0) + VERDICTS_PER_TRIAL * judge_usd))
