"""Which stages pay, and which are worth trying to find out."""

from dataclasses import replace
from itertools import product

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.cascade import signals
from routing.engine.cascade.drafts import Drafts
from routing.engine.cascade.plans import Plans
from routing.engine.cascade.reader import Reader
from routing.engine.cascade.stages import NO_STAGE, VERIFIER, Stages, new_stages
from routing.engine.forecast import Forecast

PRICES = (0.4, 1, 2.5)  # Over today's, which will move before the next training.
MOST_PAYING = 4
LEAST_SHARE = 0.01
LEAD_SHARE = 0.1  # A model with this much of the traffic may be tried with an aid.
TRIED_AT_ONCE = 2
TRIED_ON = 0.25
TRIED_LABELS = 100  # What is learned of an aid before it is judged by its record.
LEAST_HOPE = 0.08  # Of the bill.
FALSE_AGREEMENT = 0.25  # The chance, hoped for, that an aid backs a bad draft.
HOPED_VERIFIER = 0.85  # And that a verifier backs a good one.


def with_choices(
    reader: Reader, forecast: Forecast, price: float, *, drafts: Drafts, labelled: float, recent: Ints, usable: Bools
) -> Reader:
    """`drafts` are those learned from, `labelled` what each is worth in verdicts, and `recent` the latest leads."""
    stages, models = reader.stages, len(usable)
    counts = np.bincount(stages.of(drafts) + 1, minlength=len(stages) + 1)[1:]
    shares = sum(_shares(reader, replace(stages, pays=counts > 0), forecast, price * each, usable) for each in PRICES)
    stages.pays[:] = (shares >= LEAST_SHARE) & (np.argsort(np.argsort(-np.asarray(shares))) < MOST_PAYING)

    known = {(lead, aid): count for lead, aid, count in zip(stages.lead, stages.aid, counts, strict=True)}
    leads = np.flatnonzero(np.bincount(recent, minlength=models) >= max(LEAD_SHARE * len(recent), 1))
    aids = [*np.flatnonzero(usable), *([VERIFIER] if np.isfinite(forecast.verifier_cost).all() else [])]
    levels = np.append(forecast.satisfaction.mean(axis=0), [0, 0])
    pairs = [
        (lead, aid)
        for lead, aid in product(leads, aids)
        # Two models make one pair, which the better leads where it has traffic.
        if lead != aid and (aid, lead) not in known and not (aid in leads and levels[aid] > levels[lead])
        if known.get((lead, aid), 0) * labelled < TRIED_LABELS
    ]
    bill, value = _bill_and_value(reader, stages, forecast, price, usable)
    hopes = {
        pair: value - _bill_and_value(reader, _joined(stages, _hoped(forecast, *pair)), forecast, price, usable)[1]
        for pair in pairs
        if pair[1] == VERIFIER or _may_repay(forecast, *pair, price)
    }
    hopeful = sorted((pair for pair, hope in hopes.items() if hope > LEAST_HOPE * bill), key=lambda pair: -hopes[pair])
    for lead, aid in hopeful[:TRIED_AT_ONCE]:
        if (lead, aid) not in known:
            unseen = new_stages(np.array([lead]), np.array([aid]), models, forecast.features.shape[1])
            stages = _joined(stages, replace(unseen, trusted=~unseen.trusted))
        stages.tried_on[(stages.lead == lead) & (stages.aid == aid)] = TRIED_ON
    return replace(reader, stages=stages)


def _values(
    reader: Reader, stages: Stages, forecast: Forecast, price: float, usable: Bools
) -> tuple[Floats, Floats, Ints]:
    """The cost, value and stage of each request's best plan."""
    count = len(forecast.cost)
    allowed, each = np.broadcast_to(usable, forecast.cost.shape), np.arange(count)
    gains = Plans(reader, forecast, usable=allowed, may_draft=np.ones(count, bool), stages=stages).at(
        np.full(count, price)
    )
    cost = forecast.cost + gains.cost
    value = np.where(usable, cost - price * (forecast.satisfaction + gains.satisfaction), np.inf)
    best = each, value.argmin(axis=1)
    return cost[best], value[best], gains.stage[best]


def _shares(reader: Reader, stages: Stages, forecast: Forecast, price: float, usable: Bools) -> Floats:
    stage = _values(reader, stages, forecast, price, usable)[2]
    return np.bincount(stage[stage != NO_STAGE], minlength=len(stages)) / len(stage)


def _bill_and_value(
    reader: Reader, stages: Stages, forecast: Forecast, price: float, usable: Bools
) -> tuple[float, float]:
    cost, value, _ = _values(reader, stages, forecast, price, usable)
    return float(cost.mean()), float(value.mean())


def _may_repay(forecast: Forecast, lead: int, partner: int, price: float) -> bool:
    """No signal mends more than a part of the lead's failures."""
    return bool(forecast.cost[:, partner].mean() < 0.5 * price * (1 - forecast.satisfaction[:, lead].mean()))


def _hoped(forecast: Forecast, lead: int, aid: int) -> Stages:
    """The stage as it would be if its aid backed good drafts as often as it is right itself, and bad ones seldom."""
    levels = forecast.satisfaction.mean(axis=0)
    stage = new_stages(np.array([lead]), np.array([aid]), len(levels), forecast.features.shape[1])
    backs = HOPED_VERIFIER if aid == VERIFIER else 0.97 * levels[aid]
    good, bad = np.array([backs, 1 - backs]), np.array([FALSE_AGREEMENT, 1 - FALSE_AGREEMENT])
    stage.chances[0, :2, 0], stage.pays[0] = levels[lead] * good + (1 - levels[lead]) * bad, True
    drafted = np.isin(np.arange(len(levels)), (lead, aid))
    stage.shifts[0, :2] = np.outer(np.log(good / bad), np.where(drafted, 1, signals.SPILL))
    stage.rescaling[0, :, 1] = np.sqrt(1 + np.pi / 8 * stage.shifts[0, :2].var(axis=0))
    return stage


def _joined(stages: Stages, more: Stages) -> Stages:
    return Stages(**{name: np.concatenate([column, getattr(more, name)]) for name, column in vars(stages).items()})
