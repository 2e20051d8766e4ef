"""What a cascade would save, from examples in which several models answered the same prompts.

Each half of the prompts is served by what the other half teaches, so that no rule is scored on its own evidence.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.assessment import Z_95
from routing.engine.cascade.plans import LEAST_GAIN
from routing.engine.forecast import Forecast
from routing.engine.regression import sigmoid

LEAST_PROMPTS = 100
DRAFTERS = 4  # The cheapest.
RANKS = (0.15, 0.5, 0.85)
SHARED_SD, OWN_SD = 1.0, 0.5  # The prior of a case's shift in log odds.


@dataclass(frozen=True, eq=False)
class Answered:
    """[prompts, models]"""

    scores: Floats
    cost: Floats
    tokens: Floats
    confidence: Floats  # NaN where none was recorded.
    answers: Ints  # Equal where two models gave the same answer.


@dataclass(frozen=True)
class Preview:
    """The share of the models' bill that is saved at equal satisfaction, with its 95% interval."""

    saving: float
    low: float
    high: float
    replaced: float
    prompts: int
    drafters: tuple[int, ...]  # Places in the pool.
    signal: str


def preview(answered: Answered, forecast: Forecast, price: float) -> Preview | None:
    """`price` is the one at which routing alone meets the target. None with too few prompts."""
    count = len(answered.scores)
    if count < LEAST_PROMPTS or answered.scores.shape[1] < 2:
        return None
    each, plain = np.arange(count), (forecast.cost - price * forecast.satisfaction).argmin(axis=1)
    candidates = _candidates(answered)
    bill, gains, replaced = float(answered.cost[each, plain].mean()), np.zeros(count), np.zeros(count, bool)
    for served in (each % 2 == 0, each % 2 == 1):
        plans = (_Plan(answered, forecast, price, models, cases, ~served) for models, _, cases in candidates)
        best = max(plans, key=lambda plan: plan.expected)
        gains[served], replaced[served] = best.gains[served], best.replaced[served]
    everything = np.ones(count, bool)
    models, signal, _ = max(candidates, key=lambda c: _Plan(answered, forecast, price, c[0], c[2], everything).expected)
    saving, error = float(gains.mean()), Z_95 * float(gains.std()) / count**0.5
    share, low, high = np.clip(np.array([saving, saving - error, saving + error]) / max(bill, 1e-12), -1, 1).tolist()
    return Preview(share, low, high, float(replaced.mean()), count, models, signal)


def _candidates(answered: Answered) -> list[tuple[tuple[int, ...], str, Ints]]:
    """The models that draft, the signal that is read, and each prompt's case."""
    cheapest = np.argsort(answered.cost.mean(axis=0))[:DRAFTERS].tolist()
    found: list[tuple[tuple[int, ...], str, Ints]] = []
    for name, values in (("length", answered.tokens), ("confidence", answered.confidence)):
        known = (model for model in cheapest if np.isfinite(values[:, model]).all())
        found += [((m,), name, np.searchsorted(np.quantile(values[:, m], RANKS), values[:, m])) for m in known]
    agree = ((pair, np.equal(*answered.answers[:, pair].T)) for pair in combinations(cheapest, 2))
    return found + [(pair, "agreement", same.astype(int)) for pair, same in agree if same.any()]


class _Plan:
    """One stage, learned on the `taught` prompts and used wherever it is expected to beat routing alone."""

    def __init__(
        self, answered: Answered, forecast: Forecast, price: float, models: tuple[int, ...], cases: Ints, taught: Bools
    ) -> None:
        each, members = np.arange(len(cases)), (cases == np.arange(cases.max() + 1)[:, None]) & taught
        chances, before = members.sum(axis=1) / taught.sum(), forecast.satisfaction
        drafted = np.isin(np.arange(before.shape[1]), models)
        surprises = answered.scores - before
        misses, weights = members @ (surprises - surprises[taught].mean(axis=0)), members @ (before * (1 - before))
        shared = (misses / (weights + SHARED_SD**-2)).mean(axis=1, keepdims=True)
        shifts = shared + (misses - shared * weights) / (weights + OWN_SD**-2)
        after = sigmoid(forecast.log_odds + shifts[:, None])
        after += before - np.tensordot(chances, after, 1)
        values, alone = forecast.cost * ~drafted - price * after, forecast.cost - price * before
        first_cost = forecast.cost[:, drafted].sum(axis=1)
        expected = alone.min(axis=1) - first_cost - chances @ values.min(axis=2)
        used, delivered = expected > LEAST_GAIN * first_cost, values[cases, each].argmin(axis=1)
        real = answered.cost - price * answered.scores
        not_delivered: Bools = np.arange(len(drafted)) != delivered[:, None]
        paid_beside = (answered.cost * (drafted & not_delivered)).sum(axis=1)
        self.expected = float((expected * used)[taught].mean())
        self.gains = used * (real[each, alone.argmin(axis=1)] - real[each, delivered] - paid_beside)
        self.replaced = used & ~drafted[delivered]
