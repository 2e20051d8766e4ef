"""The price of satisfaction: what one more satisfied answer is worth, given the target and the backlog."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.assessment import Assessment

MIN_PRICE = 1e-12  # Between models of one cost, the better still wins.
MAX_PRICE_OVER_SPREAD = 30.0
Z = 1.25
GAIN = 0.33
MARGIN_CAP = 0.02


def best_value(cost: Floats, satisfaction: Floats, price: float) -> Ints:
    """Drift plus penalty: for each request, the model with the least `cost - price * satisfaction`.

    >>> cost, satisfaction = np.array([[1.0, 3.0]]), np.array([[0.6, 0.8]])
    >>> best_value(cost, satisfaction, price=5), best_value(cost, satisfaction, price=15)
    (array([0]), array([1]))
    """
    return np.asarray((cost - price * satisfaction).argmin(axis=-1))


@dataclass(frozen=True, eq=False)
class Frontier:
    """What a sample of requests would cost and give at each price. Arrays are [requests, models]."""

    cost: Floats
    satisfaction: Floats
    believed: Floats  # What the choice is made on, which exploration and caution move away from `satisfaction`.

    @property
    def max_price(self) -> float:
        return max(MAX_PRICE_OVER_SPREAD * float(np.ptp(self.cost.mean(axis=0))), MIN_PRICE)

    def at(self, price: float) -> tuple[float, float]:
        """Mean cost and mean satisfaction."""
        chosen = best_value(self.cost, self.believed, price) + np.arange(0, self.cost.size, self.cost.shape[1])
        return float(self.cost.take(chosen).sum()) / len(chosen), float(self.satisfaction.take(chosen).sum()) / len(
            chosen
        )

    def price_for(self, goal: float) -> float:
        """The lowest price that reaches `goal`, by bisection, or the highest worth paying."""
        high = self.max_price
        low = max(high * 1e-6, MIN_PRICE)
        for _ in range(12):
            middle = (low * high) ** 0.5
            low, high = (low, middle) if self.at(middle)[1] >= goal else (middle, high)
        return high


def goal_for(target: float, assessment: Assessment) -> float:
    """The satisfaction to aim at now: the target, a margin for what is not known, and the backlog's repayment."""
    margin = min(Z * assessment.standard_error, MARGIN_CAP)
    owed = assessment.shortfall + margin * assessment.requests
    return target + margin + GAIN * owed / max(assessment.requests, 1000)
