"""A made-up workload whose replies carry signals of a chosen strength."""

from dataclasses import replace
from functools import cache

import numpy as np

from routing.engine.regression import sigmoid
from tests.support.synthetic import make_workload

POOL = make_workload((0.6, 0.55, 0.9), (0.1, 0.1, 3.0), 0.78)


@cache
def signalled(*, length=0.0, confidence=None, agreement=False, cascade=True, trials=False):
    """Two cheap models and a dear one. A strength is how far good and bad replies lie apart, in standard deviations.

    Confidences crowd near 1, whatever the reply.
    """
    workload, rng = POOL, np.random.default_rng(1)
    good = rng.random(workload.trace.scores.shape) < workload.trace.scores
    tokens = workload.trace.tokens.copy()
    tokens[1] = np.round(100 * np.exp(0.2 * (rng.standard_normal(good.shape) - length * good)))
    sure = None if confidence is None else sigmoid(5 + rng.standard_normal(good.shape) + confidence * good)
    same_as = np.where(good & agreement, 0, 1 + np.arange(3))
    trace = replace(workload.trace, scores=good.astype(float), tokens=tokens, confidence=sure, same_as=same_as)
    return replace(workload, trace=trace, terms=replace(workload.terms, cascade=cascade, trials=trials))
