"""The cascade's part in choosing for a batch of requests."""

from dataclasses import replace

import numpy as np

from routing.engine.arrays import Bools, Ints
from routing.engine.cascade.drafts import NOBODY
from routing.engine.cascade.plans import Gains, Plans, price_factors
from routing.engine.cascade.reader import Reader
from routing.engine.cascade.review import Drafting
from routing.engine.cascade.stages import NO_STAGE
from routing.engine.forecast import Forecast
from routing.engine.regression import logit_of

JUDGED_DRAFTS = 0.3  # Of the replaced drafts of audited requests.


def after_rejections(reader: Reader, forecast: Forecast, rejected: Ints) -> Forecast:
    """A request that one model has failed is harder than it looked."""
    second = reader.after_rejection(forecast.log_odds, forecast.features)[:, rejected, np.arange(len(rejected))].T
    satisfaction = np.where((rejected != NOBODY)[:, None], second, forecast.satisfaction)
    return replace(forecast, satisfaction=satisfaction, log_odds=logit_of(satisfaction))


class Planning:
    def __init__(
        self,
        reader: Reader | None,
        forecast: Forecast,
        price: float,
        usable: Bools,
        may_draft: Bools | None,
        rejected: Ints | None,
        rng: np.random.Generator,
    ) -> None:
        count, nothing = len(usable), np.zeros(usable.shape)
        self._reader, self._forecast, self._usable, self._rng = reader, forecast, usable, rng
        self._may_draft = np.zeros(count, bool) if may_draft is None else may_draft
        self._price = price * price_factors(rng.random(count))
        self.gains = Gains(nothing, nothing, np.full(usable.shape, NO_STAGE), nothing + 1, nothing)
        if reader and (reader.rejection_rate or reader.stages.pays.any()):
            gains = Plans(reader, forecast, usable=usable, may_draft=self._may_draft).at(self._price)
            first = 1 if rejected is None else (rejected == NOBODY)[:, None]  # A second reply is expected to be kept.
            self.gains = replace(gains, cost=gains.cost * first, satisfaction=gains.satisfaction * first)

    def drafting(self, model: Ints, planned: Bools, judged: Bools, explore: Bools | None) -> tuple[Drafting, Bools]:
        """For the chosen models, and where an aid is only being tried. A choice that is not `planned` stands."""
        each, forecast = np.arange(len(model)), self._forecast
        stage = np.where(planned, self.gains.stage[each, model], NO_STAGE)
        aid, trying = np.full(len(model), NOBODY), np.zeros(len(model), bool)
        if self._reader and len(stages := self._reader.stages):
            aids = np.column_stack([self._usable, np.isfinite(forecast.verifier_cost), np.ones(len(model), bool)])
            may_try = planned & self._may_draft & (True if explore is None else explore)
            shares = stages.tried_on * (stages.lead == model[:, None]) * aids[:, stages.aid] * may_try[:, None]
            drawn = shares.cumsum(axis=1) > self._rng.random((len(model), 1))
            trying = drawn[:, -1]
            aid = np.append(stages.aid, NOBODY)[np.where(trying, drawn.argmax(axis=1), stage)]
        drafting = Drafting(
            self._reader,
            aid=aid,
            may_replace=stage != NO_STAGE,
            judged=judged & (self._rng.random(len(model)) < JUDGED_DRAFTS),
            price=self._price,
            features=forecast.features,
            log_odds=forecast.log_odds,
            cost=np.where(self._usable, forecast.cost, np.inf),
            luck=self._rng.standard_normal(forecast.cost.shape),
            passes=self.gains.passes,
            afterwards=self.gains.afterwards,
        )
        return drafting, trying
