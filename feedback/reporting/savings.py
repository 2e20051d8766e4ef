"""What routing saved against sending the same requests to the safe model."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import sqrt

import numpy as np

from feedback.models import Cut
from feedback.rollups.buckets import DAY
from feedback.rollups.read import Totals, totals_of
from feedback.rollups.usage import Usage
from routing.engine.assessment import Z_95
from routing.formatting import DUST
from routing.models import LanguageModel, Task

MIN_REQUESTS = 30  # In each arm.
MIN_COVERAGE = 0.95  # Of requests with a reported cost, and of routed ones on a day with a control group.


@dataclass(frozen=True)
class Saving:
    """In USD, net of all other spend. Only one that was measured has a 95% interval."""

    baseline: float  # What the routed requests would have cost on the safe model.
    usd: float
    against: tuple[str, ...]  # The names of the period's safe models, the earliest first.
    low: float | None = None
    high: float | None = None

    @property
    def measured(self) -> bool:
        return self.low is not None

    @property
    def share(self) -> float | None:
        return self.usd / self.baseline if self.baseline > 1e-12 else None


def safe_models_of(tasks: Sequence[Task], start: datetime, end: datetime | None = None) -> dict[int, tuple[str, ...]]:
    """By task, the models that its routed requests of the period were measured against."""
    names, found = dict(LanguageModel.objects.values_list("pk", "name")), {}
    for task_id, totals in totals_of(tasks, start, end, cut=Cut.SAFE_MODEL).items():
        used = totals.where(totals.routed & (totals.usage["requests"] > 0.5))
        found[task_id] = tuple(names[pk] for pk in dict.fromkeys(used.slice[used.start.argsort()].tolist()))
    return found


def saving_of(totals: Totals, against: tuple[str, ...] = ()) -> Saving | None:
    """Measured against the control group where that is possible, else estimated. None if nothing was routed."""
    routed = totals.sla.usage
    if routed.sum("requests") < 0.5:
        return None
    spend = routed.sum("cost_usd") + totals.usage.evidence_usd
    # Requests that all went to the safe model saved nothing, whatever chance makes of the control group's mean.
    moved = abs(routed.sum("safe_cost_usd") - routed.sum("cost_usd")) > DUST
    if moved and (measured := _control_baseline(totals)):
        baseline, doubt = measured
        return Saving(baseline, baseline - spend, against, baseline - spend - doubt, baseline - spend + doubt)
    baseline = routed.sum("safe_cost_usd" if moved else "cost_usd")
    return Saving(baseline, baseline - spend, against)


def _control_baseline(totals: Totals) -> tuple[float, float] | None:
    """The routed turns at the control group's mean cost, and half the width of the saving's interval.

    Each day is compared with itself: a rollout that widens while requests get dearer would pass for a loss.
    """
    routed, control = totals.sla.usage, totals.control.usage
    if any(
        arm.sum("cost_reported") < max(MIN_REQUESTS, MIN_COVERAGE * arm.sum("requests")) for arm in (routed, control)
    ):
        return None
    day = totals.start // DAY - totals.start.min() // DAY
    requests, cost = totals.usage.turns, totals.usage["cost_usd"]
    routed_count = np.bincount(day, requests * totals.routed)
    control_count, control_cost = (np.bincount(day, column * ~totals.routed) for column in (requests, cost))
    compared = control_count > 0.5
    coverage = routed_count[compared].sum() / routed_count.sum()
    if coverage < MIN_COVERAGE:
        return None
    weights = routed_count[compared] / control_count[compared] / coverage
    # The control group's mean is uncertain, and the routed requests would not have cost exactly the mean either.
    variance = _variance(control) * (weights**2 @ control_count[compared] + routed_count.sum())
    return float(weights @ control_cost[compared]), Z_95 * sqrt(variance)


def _variance(usage: Usage) -> float:
    """Of one turn's cost."""
    requests = max(float(usage.turns.sum()), 2)
    return max(usage.sum("cost_usd_squared") - usage.sum("cost_usd") ** 2 / requests, 0) / (requests - 1)
