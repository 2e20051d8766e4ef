"""How likely a request is to be drawn for audit."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.assessment import Assessment

OPENING_RATE = 0.20
OPENING_REQUESTS = 500
REPAID_BY = 10_000  # The opening's extra audits are made up for by this request, if halving the rate can do it.
PRECISE_ENOUGH = 0.005  # Half the interval's width.
MIN_THINNING = 0.1


def audit_probability(ordinal: Ints, audit_rate: float) -> Floats:
    """More audits at first, then fewer until the total is back at `audit_rate`.

    >>> round(float(audit_probability(np.arange(10_000), 0.05).mean()), 4)
    0.05
    """
    if not 0 < audit_rate < OPENING_RATE:
        return np.full(len(ordinal), audit_rate)
    advance = (OPENING_RATE - audit_rate) * OPENING_REQUESTS
    cut = min(advance / (REPAID_BY - OPENING_REQUESTS), audit_rate / 2)
    phase = np.array([OPENING_REQUESTS, OPENING_REQUESTS + advance / cut]).searchsorted(ordinal, side="right")
    return np.array([OPENING_RATE, audit_rate - cut, audit_rate])[phase]


def audit_thinning(assessment: Assessment) -> float:
    """The share of the audit rate that is still worth drawing."""
    if assessment.low is None or assessment.high is None:
        return 1.0
    return min(max(((assessment.high - assessment.low) / 2 / PRECISE_ENOUGH) ** 4, MIN_THINNING), 1.0)
