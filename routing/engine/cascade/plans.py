"""What it costs and gives to begin with each model, when its reply may be replaced.

value(stage) = cost(stage) + Σ P(case) · min over m of (m's cost unless it has drafted − price · p(m | case))
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import log2
from typing import Any

import numpy as np

from routing.engine.arrays import AnyFloats, Bools, Floats, Ints
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.reader import Reader
from routing.engine.cascade.stages import NO_STAGE, Stages
from routing.engine.forecast import Forecast
from routing.engine.inputs import Rows

LEAST_GAIN = 0.03  # Of the lead's cost. A smaller saving is not worth a second call's wait.
STEPS_TO_DOUBLE = 8
PRICE_SPREAD = 0.2  # Each request's price is off by up to this much, so that like requests do not all tip at once.


def price_factors(luck: Floats) -> Floats:
    return np.asarray(np.exp(PRICE_SPREAD * (2 * luck - 1)))


@dataclass(frozen=True, eq=False)
class Gains:
    """[requests, models]: what the best plan that begins with each model adds to that model's plain forecast."""

    cost: Floats
    satisfaction: Floats
    stage: Ints  # NO_STAGE where that plan is the model alone.
    passes: Floats  # This and the next are as in `Drafting`.
    afterwards: Floats


class Plans:
    """Arrays have the requests last and the models first, where numpy reduces over them fastest."""

    def __init__(
        self, reader: Reader, forecast: Forecast, *, usable: Bools, may_draft: Bools, stages: Stages | None = None
    ) -> None:
        """`usable` is [requests, models]: those that may replace a reply, or be called beside one."""
        stages = reader.stages if stages is None else stages
        self._numbers = np.flatnonzero(stages.pays)
        stages = self._stages = stages[self._numbers]
        cost, models = forecast.cost.T.astype(np.float32), np.arange(forecast.cost.shape[1])
        charged = np.where(usable.T, cost, np.float32(np.inf))
        self._cost, self._satisfaction = cost, forecast.satisfaction.T
        self._rejected = None
        if reader.rejection_rate:
            self._rejected = reader.rejection_chances(forecast.features).T.astype(np.float32)
            self._second = reader.after_rejection(forecast.log_odds, forecast.features).astype(np.float32)
            self._second_cost = np.repeat(charged[:, None], len(models), axis=1)
            self._second_cost[models, models] = np.inf
            self._second_cost[models, models] = np.where(np.isinf(self._second_cost).all(axis=0), cost, np.inf)
        drafted = (models[:, None] == stages.lead) | (models[:, None] == stages.aid)
        self._calls = np.where(drafted[:, :, None], np.float32(0), charged[:, None])[:, :, None]
        aids = np.vstack([charged, forecast.verifier_cost, np.zeros(len(may_draft))])  # VERIFIER is -2, NOBODY -1.
        self._aid_cost = np.where(may_draft, aids[stages.aid], np.inf)
        self._chances, self._cases = stages.cases(forecast.log_odds, forecast.features)

    def at(self, price: Floats) -> Gains:
        """`price` has an entry for each request."""
        price, (models, requests) = price.astype(np.float32), self._cost.shape
        cost, satisfaction = np.zeros((2, models, requests))
        calls, cases, afterwards = self._calls, self._cases, np.zeros(cost.shape)
        passes: Any = np.ones(cost.shape) if self._rejected is None else 1 - self._rejected
        if self._rejected is not None:
            second_cost, second = (self._rejected * each for each in _best(self._second_cost, self._second, price))
            cost += second_cost
            satisfaction += second - self._rejected * self._satisfaction
            afterwards = second_cost - price * second
            calls = calls + second_cost[:, None, None]
            cases = passes[:, None, None] * cases + second[:, None, None]
        stage, added = np.full((models, requests), NO_STAGE), np.zeros((2, models, requests))
        if len(self._stages):
            lead, chances = self._stages.lead, self._chances
            best_cost, best = _best(calls, cases, price)
            more_cost = self._aid_cost + (chances * best_cost).sum(axis=1) - cost[lead]
            more = (chances * best).sum(axis=1) - (self._satisfaction + satisfaction)[lead]
            gains, most = price * more - more_cost, LEAST_GAIN * self._cost
            for at, model in enumerate(lead.tolist()):
                better = gains[at] > most[model]
                most[model, better], stage[model, better] = gains[at, better], self._numbers[at]
                added[:, model, better] = more_cost[at, better], more[at, better]
        return Gains((cost + added[0]).T, (satisfaction + added[1]).T, stage.T, passes.T, afterwards.T)


def _best(cost: AnyFloats, satisfaction: AnyFloats, price: AnyFloats) -> tuple[Any, Any]:
    """The cost and satisfaction of the best value along the first axis."""
    value = cost - price * satisfaction
    least = value.min(axis=0)
    best = (satisfaction * (value == least)).max(axis=0)
    return np.maximum(least + price * best, 0), best


def gains_by_price(
    reader: Reader | None, forecast: Forecast, rows: Rows, usable: Bools
) -> Callable[[float], Gains] | None:
    """For the search for a price, which asks about many that lie close together. None where no reply is replaced."""
    if reader is None or not (reader.rejection_rate or reader.stages.pays.any()):
        return None
    usable, drafts = np.broadcast_to(usable, forecast.cost.shape), Drafts(rows.drafts)
    may_draft = drafts.drafted | ((drafts.rejected != NOBODY) & drafts.drafted.any())
    plans = Plans(reader, forecast, usable=usable, may_draft=may_draft)
    factors = price_factors(np.arange(len(rows)) * 0.618 % 1)
    at_step = cache(lambda step: plans.at(2 ** (step / STEPS_TO_DOUBLE) * factors))
    return lambda price: at_step(round(STEPS_TO_DOUBLE * log2(price)))
