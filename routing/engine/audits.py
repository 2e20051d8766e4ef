"""How likely a request is to be drawn for audit."""

import numpy as np

from routing.engine.arrays import Floats, Ints

OPENING_RATE = 0.195  # No round number, so that a logged probability tells an opening's audit from a task's own 20%.
OPENING_NEEDED_UNDER = 0.12  # A higher audit rate verifies a task within its trial unaided.
OPENING_REQUESTS = 500
OPENING_WEIGHT = 3.0
REPAID_BY = 10_000  # The opening's extra audits are made up for by this request, if halving the rate can do it.
PRECISE_ENOUGH = 0.005  # Half the interval's width.
MIN_THINNING = 0.1
WINDOW_AUDITS = 60  # Twice what an estimate needs, so that chance never leaves a window short.


def audit_probability(ordinal: Ints, audit_rate: float, thinning: float = 1, pace: Floats | float = np.inf) -> Floats:
    """The planned rate, or more where a window of `pace` answers would hold too few audits to stay verified.

    >>> audit_probability(np.array([20_000]), 0.05, pace=400)
    array([0.15])
    """
    return np.asarray(np.maximum(thinning * _planned(ordinal, audit_rate), least_probability(audit_rate, pace)))


def least_probability(audit_rate: float, pace: Floats | float) -> Floats:
    return np.asarray((audit_rate > 0) * WINDOW_AUDITS / np.maximum(pace, WINDOW_AUDITS))


def _planned(ordinal: Ints, audit_rate: float) -> Floats:
    """More audits at first, then fewer until the total is back at `audit_rate`.

    >>> round(float(_planned(np.arange(10_000), 0.05).mean()), 4)
    0.05
    """
    if not 0 < audit_rate < OPENING_NEEDED_UNDER:
        return np.full(len(ordinal), audit_rate)
    advance = (OPENING_RATE - audit_rate) * OPENING_REQUESTS
    cut = min(advance / (REPAID_BY - OPENING_REQUESTS), audit_rate / 2)
    phase = np.array([OPENING_REQUESTS, OPENING_REQUESTS + advance / cut]).searchsorted(ordinal, side="right")
    return np.array([OPENING_RATE, audit_rate - cut, audit_rate])[phase]


def audit_weight(ordinal: Ints, probability: Floats) -> Floats:
    """How many requests an audit stands for: one over its probability, but more in a task's opening.

    By that rule alone a fifth of the first 10,000 requests' audits would have a twentieth of the say. Giving them
    more trades a little bias, which fades as the task ages, for a larger fall in variance.
    """
    opening = (ordinal < 2 * OPENING_REQUESTS) & (np.abs(probability - OPENING_RATE) < 1e-6)
    return np.where(opening, OPENING_WEIGHT, 1) / probability


def audit_thinning(low: float | None, high: float | None) -> float:
    """The share of the audit rate that is still worth drawing, given the estimate's interval."""
    if low is None or high is None:
        return 1.0
    return min(max(((high - low) / 2 / PRECISE_ENOUGH) ** 4, MIN_THINNING), 1.0)
