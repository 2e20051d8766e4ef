"""How each model's bill for input relates to the router's estimate: its count, its cache, and its tool loops."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats
from routing.engine.inputs import Requests, Rows

PRIOR_TURNS = 2.0  # A model is taken to be like the rest of its pool until it has reported a few turns.
BACK_TO_BACK = 3  # A model that had a request this many turns ago has as warm a cache as if it had them all.


@dataclass(frozen=True, eq=False)
class TokenHabits:
    """Arrays of [models]."""

    calls: Floats  # In a turn.
    growth: Floats  # How many tokens more than its first a turn's mean request is estimated at.
    overhead: Floats  # A call's real input is this, plus `ratio` times the estimate.
    ratio: Floats
    cached_of_repeated: Floats  # The share read from the cache, over the share that is seen to repeat.
    cached_otherwise: Floats  # The share read from the cache where none is seen to repeat.
    written_of_fresh: Floats

    @classmethod
    def assumed(cls, models: int) -> TokenHabits:
        return cls(*np.outer([1, 0, 0, 1, 1, 0, 0], np.ones(models)))

    @classmethod
    def fit(cls, rows: Rows, models: int) -> TokenHabits:
        """Rows are sorted by model, and then by age."""
        rows = rows[np.nan_to_num(rows.billed_tokens) > 0]
        if not len(rows):
            return cls.assumed(models)
        overhead, ratio = _input_line(rows)
        own = _by_model(rows, rows.billed_tokens, overhead * rows.calls + ratio * rows.estimated_tokens, models)
        return cls(
            calls=_by_model(rows, rows.calls, np.ones(len(rows)), models),
            growth=_by_model(rows, rows.estimated_tokens - rows.calls * rows.input_tokens, rows.calls, models),
            overhead=own * overhead,
            ratio=own * ratio,
            cached_of_repeated=_cached(rows, rows.repeated > 0, rows.repeated, 1.0, models),
            cached_otherwise=_cached(rows, rows.repeated == 0, np.ones(len(rows)), 0.0, models),
            written_of_fresh=np.bincount(rows.model, rows.written_tokens, models)
            / (np.bincount(rows.model, rows.billed_tokens - rows.cached_tokens, models) + 1),
        )

    def as_array(self) -> Floats:
        """[models, habits]"""
        return np.column_stack(list(vars(self).values()))

    def input_of(self, estimated_tokens: Floats, repeated: Floats) -> tuple[Floats, Floats, Floats]:
        """For calls that are estimated at this size: their real input, cache reads and cache writes."""
        sent = self.overhead + self.ratio * estimated_tokens
        share = np.where(repeated > 0, repeated * self.cached_of_repeated, self.cached_otherwise)
        cached = sent * np.minimum(share, 1)
        return sent, cached, (sent - cached) * self.written_of_fresh

    def mean_call(self, requests: Requests) -> tuple[Floats, Floats, Floats]:
        """`input_of` the mean call of each request's turn, as arrays of [requests, models]."""
        return self.input_of(np.maximum(requests.input_tokens[:, None] + self.growth, 0), requests.repeated[:, None])


def _input_line(rows: Rows) -> tuple[float, float]:
    """The overhead and the ratio for the whole pool. An application may send only a part of its prompt to route."""
    estimated, billed = rows.estimated_tokens / rows.calls, rows.billed_tokens / rows.calls
    mean_estimated, mean_billed = (float(np.average(each, weights=rows.calls)) for each in (estimated, billed))
    apart, prior = estimated - mean_estimated, billed.var() + 1  # The prior's ratio is 1, give or take 1.
    ratio = max(float((apart @ (billed - mean_billed) + prior) / (apart @ apart + prior)), 0.0)
    if ratio * mean_estimated > mean_billed:
        return 0.0, mean_billed / mean_estimated
    return mean_billed - ratio * mean_estimated, ratio


def _by_model(rows: Rows, part: Floats, whole: Floats, models: int) -> Floats:
    """Each model's ratio of two sums, drawn towards the pool's."""
    parts, wholes = (np.bincount(rows.model, each, models) + PRIOR_TURNS * each.mean() for each in (part, whole))
    return np.asarray(parts / wholes)


def _cached(rows: Rows, among: Bools, cacheable: Floats, assumed: float, models: int) -> Floats:
    """The share of `cacheable` that each model would read from its cache if it had all of the traffic.

    A model finds its cache cold when it is seldom chosen, or takes over a conversation. As the only one it would not.
    """
    among = among & (rows.moved != 1)
    hit = among & (rows.cached_tokens > 0)
    depth = np.full(models, assumed)
    if hit.any():
        depth = _by_model(rows[hit], rows.cached_tokens[hit], (rows.billed_tokens * cacheable)[hit], models)
    warm = among & (np.diff(rows.ordinal, prepend=-np.inf) <= BACK_TO_BACK) & (np.diff(rows.model, prepend=-1) == 0)
    tries, hits, warm_tries, warm_hits = (
        np.bincount(rows.model, each, models) for each in (among, hit, warm, warm & hit)
    )
    hit_rate: Floats = np.where(hits > 0, (warm_hits + 1) / (warm_tries + 1), 1 / np.maximum(tries, 1))
    return np.asarray(depth * hit_rate)
