"""The price of satisfaction: what one more satisfied answer is worth, given the target and the backlog."""

from collections.abc import Callable
from dataclasses import dataclass
from math import hypot

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.assessment import Assessment
from routing.engine.cascade.plans import Gains
from routing.engine.exploration import Exploration
from routing.engine.forecast import Forecast
from routing.engine.inputs import Terms
from routing.engine.learner import Learner
from routing.engine.regression import sigmoid
from routing.engine.reporting import information

MIN_PRICE = 1e-12  # Between models of one cost, the better still wins.
MAX_PRICE_OVER_SPREAD = 30.0
REPAYMENT = 6_000  # The queue is repaid over this many requests more than the window holds.
MAX_DRAWDOWN = 0.005  # A surplus is spent slowly: today's users gain nothing from last week's.

# The margin is in standard errors, for a 70% target and feedback worth a label on one answer in five.
MARGIN = 1.15
MAX_MARGIN = 0.0235
USUAL_VARIANCE = 0.21
USUAL_INFORMATION = 0.2
USUAL_AUDIT_RATE = 0.05
THINNESS_POWER = 0.3
TARGET_MARGIN = 0.7  # In standard errors of a target that follows the safe model.
MAX_TARGET_ERROR = 0.03

# A young task knows too little to pay dearly: its price is capped, and it gives up more of its goal for a saving.
GROWN = 3_000  # Requests.
GROWN_PRICE_OVER_MEDIAN = 600.0
THRIFT = 0.009
MIN_THRIFT = 1e-5


def best_value(cost: Floats, satisfaction: Floats, price: float) -> Ints:
    """Drift plus penalty: for each request, the model with the least `cost - price * satisfaction`.

    >>> cost, satisfaction = np.array([[1.0, 3.0]]), np.array([[0.6, 0.8]])
    >>> best_value(cost, satisfaction, price=5), best_value(cost, satisfaction, price=15)
    (array([0]), array([1]))
    """
    return np.asarray((cost - price * satisfaction).argmin(axis=-1))


def goal_for(terms: Terms, assessment: Assessment, learner: Learner, target_error: float = 0) -> float:
    """The satisfaction to aim at now: the target, a margin for what is not known, and the queue's repayment.

    The margin is wider where outcomes vary more, and where thin feedback makes a wrong prediction slow to show.
    """
    target = min(max(terms.target, 0.02), 0.98)
    variance = target * (1 - target) / USUAL_VARIANCE
    labelled = (assessment.audits + 1) / (assessment.answers + 5)
    known = labelled + (1 - labelled) * information(target, learner.complaint_rate, learner.praise_rate)
    scarcity = min(max(USUAL_AUDIT_RATE / labelled, 1), 3)
    margin = min(MARGIN * assessment.standard_error * variance**0.5, MAX_MARGIN * variance * scarcity**0.5)
    margin *= (USUAL_INFORMATION / max(known, 0.08)) ** THINNESS_POWER
    margin = hypot(margin, TARGET_MARGIN * min(target_error, MAX_TARGET_ERROR))
    owed = assessment.shortfall + margin * assessment.answers
    return float(terms.target + max(margin + owed / (assessment.answers + REPAYMENT), -MAX_DRAWDOWN))


@dataclass(frozen=True, eq=False)
class Frontier:
    """What a sample of requests would cost and give at each price. Arrays are [requests, models]."""

    cost: Floats
    satisfaction: Floats
    believed: Floats  # What the choice is made on, which exploration moves away from `satisfaction`.
    charged: Floats  # The cost, or infinity where the model may not have the request.
    gains: Callable[[float], Gains] | None = None  # By price, where a reply may be replaced.

    @classmethod
    def of(
        cls, forecast: Forecast, exploration: Exploration, gains: Callable[[float], Gains] | None = None
    ) -> Frontier:
        draw = exploration.in_turn(len(forecast.cost))
        believed = sigmoid(forecast.log_odds + exploration.draws[draw])
        charged = np.where(exploration.closed[draw], np.inf, forecast.cost)
        return cls(forecast.cost, forecast.satisfaction, believed, charged, gains)

    def planned(self, price: float) -> Frontier:
        """With each model standing for the best plan that begins with it."""
        if self.gains is None:
            return self
        cost, more = (gains := self.gains(price)).cost, gains.satisfaction
        return Frontier(self.cost + cost, self.satisfaction + more, self.believed + more, self.charged + cost)

    def choices(self, price: float) -> Ints:
        planned = self.planned(price)
        return best_value(planned.charged, planned.believed, price)

    @property
    def max_price(self) -> float:
        return max(MAX_PRICE_OVER_SPREAD * float(np.ptp(self.cost.mean(axis=0))), MIN_PRICE)

    def levels_for(self, goals: Floats, *, age: int, error: float) -> Floats:
        """The satisfaction that best trades the log of cost against falling short of each goal, `age` requests in.

        Where satisfaction is cheap this is the goal. Where the last of it would multiply the bill it stops short, by
        less as the task ages and as `error`, the estimate's standard error, falls.
        """
        return self._levels(goals, self._ladder(age), age, error)

    def price_for(self, goal: float, *, age: int, error: float) -> float:
        """The lowest price that reaches the goal's level."""
        prices, _, satisfaction = ladder = self._ladder(age)
        level = self._levels(np.array([goal]), ladder, age, error)[0]
        above = int(np.argmax(satisfaction >= level))
        return self._bisect(float(prices[max(above - 1, 0)]), float(prices[above]), level)

    def _ladder(self, age: int) -> Floats:
        """Three rows: rising prices up to the highest that a task of this age pays, their cost and satisfaction."""
        costs = self.cost.mean(axis=0)
        usual_cost = max(float(np.median(costs)), float(costs.max()) / 100)
        top = max(min(self.max_price, usual_cost * GROWN_PRICE_OVER_MEDIAN * _grown(age) ** 1.5), MIN_PRICE)
        steps = top * np.geomspace(1e-4, 1, 17)
        prices = np.append(MIN_PRICE, np.maximum(steps, MIN_PRICE))
        return np.transpose([(price, *self._at(price)) for price in prices])

    def _levels(self, goals: Floats, ladder: Floats, age: int, error: float) -> Floats:
        _, cost, satisfaction = ladder
        thrift = max(THRIFT * min(error, 0.02) / _grown(age), MIN_THRIFT)
        # A free model's first paid request is not an endless rise in cost.
        least = max(float(self.cost.mean(axis=0).max()) / 1_000, MIN_PRICE)
        levels = np.linspace(satisfaction[0], np.clip(goals, satisfaction[0], satisfaction[-1]), 200)
        loss = thrift * np.log(np.interp(levels, satisfaction, cost) + least) + (goals - levels) ** 2
        return np.asarray(levels[loss.argmin(axis=0), np.arange(len(goals))])

    def _at(self, price: float) -> tuple[float, float]:
        """Mean cost and believed satisfaction."""
        (requests, models), planned = self.cost.shape, self.planned(price)
        chosen = planned.choices(price) + np.arange(0, requests * models, models)
        return float(planned.cost.take(chosen).sum()) / requests, float(planned.believed.take(chosen).sum()) / requests

    def _bisect(self, low: float, high: float, level: float) -> float:
        """Finely, since where all requests are alike only the Thompson draws' small spread mixes two models."""
        for _ in range(12):
            middle = (low * high) ** 0.5
            low, high = (low, middle) if self._at(middle)[1] >= level else (middle, high)
        return high


def _grown(age: int) -> float:
    return (age + 200) / GROWN
