"""A model earns its traffic: it gets what the target can afford if it is as bad as its evidence still allows."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.forecast import Forecast
from routing.engine.pricing import Frontier

ASSUMED_FAILURES = 2.5  # Each model is charged with this many, which its labels outweigh in time.
AFFORDABLE = 0.015  # The satisfaction that one model's being that bad may cost.
SLACK_USED = 0.9  # The share of the safe model's sure lead over the target that may be risked as well.
PROBATION = 1_000  # Turns after a model has joined a running task.
PROBATION_SHARE = 0.03
MAY_REPLACE = 0.5  # A model with this allowance may replace a reply.
WEAK = 0.08  # Under the target.

# A young task's satisfaction so far must stay within this much of the target, or of the safe model.
YOUNG = 3_000  # Turns.
TOLERANCE = 0.03
SURE = 1.65  # Standard deviations.
LEAST_YOUNG_PRICE = 0.25  # Over the safe model's cost. Its lead is not spent on a trifling saving.
LOOK_AHEAD = 100  # Turns, and a quarter of those so far.
DISAGREEMENT = 0.28  # The variance of the difference between two models' scores on one request.
PRICE_RISES = np.array([1, 1.5, 2.2, 3.3, 5, 8, 13, 25, 60])
SHARES = np.linspace(0, 1, 17)


def worst_losses(levels: Floats, labels: Floats, safe: int) -> Floats:
    """How far under its predicted level each model may be, for want of labels. Nothing is risked by the safe model."""
    losses = levels * ASSUMED_FAILURES / (labels + ASSUMED_FAILURES)
    return np.where(np.arange(len(levels)) == safe, 0, losses)


def earned(levels: Floats, losses: Floats, target: float, lead: float, on_probation: Bools) -> Floats:
    """The share of requests that each model may have. `lead` is what the task is sure to have over its target.

    The price makes up for a model that is known to be weak. On probation, one that may be weak still gets little.
    """
    worst = levels - losses
    harm = np.maximum(np.minimum(levels, target) - worst, 1e-9)
    most = np.where(on_probation & (worst < target - WEAK), PROBATION_SHARE, 1)
    affordable = max(AFFORDABLE, SLACK_USED * lead) / harm
    return np.asarray(np.minimum(affordable, most))


@dataclass(frozen=True, eq=False)
class _Sums:
    """Over some requests, against the target and against the safe model: arrays whose first axis has those two."""

    lead: Floats  # Expected, with each model's worst loss taken off.
    pull: Floats  # How far the lead moves with each model's level.
    noise: Floats  # Its variance by chance.

    @classmethod
    def of(cls, satisfaction: Floats, chosen: Ints, losses: Floats, safe: int, target: float) -> _Sums:
        """Means over the requests."""
        count, models = max(len(chosen), 1), satisfaction.shape[1]
        own, safes = satisfaction[np.arange(len(chosen)), chosen], satisfaction[:, safe]
        lead = float((own - losses[chosen]).sum())
        pull = np.bincount(chosen, own * (1 - own), models)
        safe_pull = (safes * (1 - safes)).sum() * (np.arange(models) == safe)
        return cls(
            np.array([lead - target * len(chosen), lead - safes.sum()]) / count,
            np.array([pull, pull - safe_pull]) / count,
            np.array([pull.sum(), DISAGREEMENT * (chosen != safe).sum()]) / count,
        )


@dataclass(frozen=True, eq=False)
class YoungTask:
    forecast: Forecast  # Of its requests so far, or of its examples.
    served_by: Ints
    counts: Bools  # Which of them are routed answers of models that are still in the pool.
    routed: int
    covariance: Floats  # Of the models' levels.
    losses: Floats
    safe: int
    target: float

    def safe_start(self, frontier: Frontier, price: float) -> tuple[float, float]:
        """The cheapest price, from `price` up, and share of requests off the safe model that keep its start safe."""
        price = max(price, LEAST_YOUNG_PRICE * float(frontier.cost[:, self.safe].mean()))
        ahead, each = LOOK_AHEAD + self.routed / 4, np.arange(len(frontier.cost))
        past = self._sums(self.forecast.satisfaction[self.counts], self.served_by[self.counts])
        on_safe = self._sums(frontier.satisfaction, np.full(len(each), self.safe))
        safe_cost, options = float(frontier.cost[:, self.safe].mean()), []
        for raised in np.maximum(price, frontier.max_price * 1e-4 * (PRICE_RISES > 1)) * PRICE_RISES:
            chosen = (planned := frontier.planned(raised)).choices(raised)
            off_safe, cost = self._sums(planned.satisfaction, chosen), float(planned.cost[each, chosen].mean())
            lead, pull, noise = (
                self.routed * so_far + ahead * (np.multiply.outer(SHARES, off) + np.multiply.outer(1 - SHARES, on))
                for so_far, off, on in zip(*(vars(sums).values() for sums in (past, off_safe, on_safe)), strict=True)
            )
            doubt = np.sqrt(np.einsum("srm,mn,srn->sr", pull, self.covariance, pull) + noise)
            least = (lead - SURE * doubt).max(axis=1) / (self.routed + ahead)
            # What has been lost cannot be undone, so where nothing is safe the safest is taken.
            for share, lowest in zip(SHARES.tolist(), least.tolist(), strict=True):
                options.append((max(-TOLERANCE - lowest, 0), share * cost + (1 - share) * safe_cost, raised, -share))
            if least[-1] >= -TOLERANCE:
                break
        *_, raised, share = min(options)
        return float(raised), -share

    def _sums(self, satisfaction: Floats, chosen: Ints) -> _Sums:
        return _Sums.of(satisfaction, chosen, self.losses, self.safe, self.target)
