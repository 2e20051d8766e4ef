"""What could have been done with hindsight, to set a replay's cost against."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.replay.workload import Workload


@dataclass(frozen=True, eq=False)
class Reference:
    name: str
    satisfaction: float
    cost: float  # Mean USD a request.
    shares: Floats  # Of traffic, for each of the trace's models.


@dataclass(frozen=True, eq=False)
class References:
    """The last three are None where they cannot meet the target."""

    single_models: list[Reference]
    cheapest_compliant: Reference | None
    best_fixed_mix: Reference | None
    oracle: Reference | None


def references(workload: Workload, rows: Ints | None = None) -> References:
    """Over the trace's `rows`, such as those of a run, or else over the whole trace. Scenarios are not applied."""
    served = slice(None) if rows is None else rows
    scores, cost, target = workload.trace.scores[served], workload.cost[served], workload.target
    mean_score, mean_cost = scores.mean(axis=0), cost.mean(axis=0)
    singles = [
        Reference(name, float(mean_score @ shares), float(mean_cost @ shares), shares)
        for name, shares in zip(workload.trace.models, np.eye(len(mean_cost)), strict=True)
    ]
    return References(
        single_models=singles,
        cheapest_compliant=min((one for one in singles if one.satisfaction >= target), key=_cost, default=None),
        best_fixed_mix=_cheapest("best fixed mix", mean_score[None], mean_cost[None], target),
        oracle=_cheapest("per-request oracle", scores, cost, target),
    )


def _cost(reference: Reference) -> float:
    return reference.cost


def _cheapest(name: str, scores: Floats, cost: Floats, target: float) -> Reference | None:
    """The cheapest way to reach the target by choosing a model for each row, with chance allowed.

    This linear programme has one constraint, so bisection on its price solves it: the answer blends the choices
    just under and just over that price.
    """
    each, scale = np.arange(len(scores)), max(float(cost.max()), 1e-12)

    def at(log_price: float) -> Floats:
        chosen = (cost - scale * np.exp(log_price) * scores).argmin(axis=1)
        shares = np.bincount(chosen, minlength=scores.shape[1]) / len(chosen)
        return np.array([scores[each, chosen].mean(), cost[each, chosen].mean(), *shares])

    low, high = -25.0, 20.0
    if at(high)[0] < target:
        return None
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if at(middle)[0] >= target else (middle, high)
    under, over = at(low), at(high)
    blend = under if under[0] >= target else under + (over - under) * (target - under[0]) / (over[0] - under[0])
    return Reference(name, float(blend[0]), float(blend[1]), blend[2:])
