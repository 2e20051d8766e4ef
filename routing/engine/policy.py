"""Choosing a model for each request."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.audits import audit_probability, least_probability
from routing.engine.costs import TOKENS_PER_PRICE
from routing.engine.exploration import DRAWS, Exploration
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Requests, Terms
from routing.engine.lengths import USUAL_TOKENS
from routing.engine.pricing import MIN_PRICE
from routing.engine.regression import sigmoid
from routing.engine.state import Learner, State, Steering

TRIAL_REQUESTS = 500  # A new task is routed this long before it must have audits to show.
UNVERIFIED_EXPLORATION = 0.05
FLOOR = 0.005  # Each model keeps a share of this, less the dearer it is, so that a recovery is noticed.
OPENING_PRICE_OVER_MEDIAN = 5.0

_REASONS = np.array(["best_value", "unverified", "explored", "explored"])


@dataclass(frozen=True, eq=False)
class Choices:
    """Arrays of [requests], then of [requests, models]."""

    model: Ints
    probability: Floats
    explored: Bools
    reason: NDArray[np.str_]
    audit: Bools
    audit_probability: Floats  # The chance of a draw, whether or not it came up.
    predicted: Floats
    cost: Floats  # USD for the whole turn.
    tokens: tuple[Floats, Floats, Floats, Floats]  # As in `Forecast`.
    score: Floats  # Lower is better; it ranks the fallbacks.


class Policy:
    """A task's routing rule at one moment. `terms` may be newer than `state`; no state means a new task."""

    def __init__(self, terms: Terms, state: State | None) -> None:
        state = state or opening_state(terms)
        self._terms, self._steering = terms, state.steering
        self._forecaster = Forecaster(terms, state.learner)
        exploration = Exploration.of(self._forecaster.learner, state.steering.boldness, state.steering.counted)
        self._shifts = np.vstack([exploration.lean, exploration.draws])
        self._models = np.arange(len(terms.pool))
        self.price = max(state.steering.price, MIN_PRICE)
        self.habits, self.word_format = self._forecaster.learner.habits, state.learner.word_format
        self.backlog = state.steering.backlog
        self.complaint_rate = state.learner.complaint_rate
        self.praise_rate = state.learner.praise_rate

    def choose(
        self,
        requests: Requests,
        *,
        allowed: Bools,
        rng: np.random.Generator,
        served_since: int = 0,
        explore: Bools | None = None,
        surcharge: Floats | None = None,
    ) -> Choices:
        """Choose among each request's `allowed` models, of which there must be one.

        `served_since` counts the decisions routed since the state was made, so that a trial ends even if learning
        has stalled. `explore` can forbid a request's exploration, and `surcharge` adds USD to a model's cost.
        """
        forecast = self._forecaster.forecast(requests)
        each = np.arange(len(requests))
        charged = forecast.cost if surcharge is None else forecast.cost + surcharge
        cost = np.where(allowed, charged, np.inf)
        # The first score is the best guess; the others are Thompson draws.
        worth = self.price * sigmoid(forecast.log_odds[:, None] + self._shifts)
        picks = (cost[:, None] - worth).argmin(axis=2)
        usual, chances = picks[:, 0], self._chances(picks[:, 1:], cost)
        unverified = self._unverified(each + served_since)
        if unverified is not None:
            usual = np.where(unverified, self._safest(allowed, forecast.satisfaction), usual)
            chances *= np.where(unverified, UNVERIFIED_EXPLORATION, 1)[:, None]
        if explore is not None:
            chances *= explore[:, None]
        chances[each, usual] += 1 - chances.sum(axis=1)
        luck = rng.random((2, len(each)))
        cumulative = chances.cumsum(axis=1)
        model = (cumulative > luck[0, :, None] * cumulative[:, -1:]).argmax(axis=1)
        explored = model != usual
        steering, since = self._steering, each + served_since
        audit_chance = audit_probability(
            steering.counted + since, self._terms.audit_rate, steering.audit_thinning, steering.pace + since
        )
        return Choices(
            model=model,
            probability=np.minimum(chances[each, model], 1),
            explored=explored,
            reason=_REASONS[2 * explored + (0 if unverified is None else unverified)],
            audit=luck[1] < audit_chance,
            audit_probability=audit_chance,
            predicted=forecast.satisfaction,
            cost=forecast.cost,
            tokens=forecast.tokens,
            score=charged - worth[:, 0],
        )

    def plain_audit_probability(self, served_since: int) -> float:
        """For a request whose model the operator or the user chose: the task's own rate, or what a quiet task needs."""
        rate = self._terms.audit_rate
        return max(rate, float(least_probability(rate, self._steering.pace + served_since)))

    def _chances(self, picks: Ints, cost: Floats) -> Floats:
        """Each model's share of the draws, over a floor that is lower for a dearer model."""
        floor = (cost.min(axis=1, keepdims=True) + 1e-9) / (cost + 1e-9) * (FLOOR / len(self._models))
        shares = (picks[:, None, :] == self._models[:, None]).sum(axis=2)
        return np.asarray(shares * ((1 - FLOOR) / DRAWS) + floor)

    def _unverified(self, served_since: Ints) -> Bools | None:
        if self._steering.status != "unverified":
            return None
        return served_since + self._steering.routed >= TRIAL_REQUESTS

    def _safest(self, allowed: Bools, predicted: Floats) -> Ints:
        """The safe model or, where it is not allowed, the one most likely to satisfy."""
        safe = self._terms.safe
        return np.where(allowed[:, safe], safe, np.where(allowed, predicted, -1).argmax(axis=1))


def opening_state(terms: Terms) -> State:
    """The state of a task that has had no request."""
    usual_cost = terms.list_prices * USUAL_TOKENS / TOKENS_PER_PRICE
    return State(Learner.untrained(terms), Steering(price=OPENING_PRICE_OVER_MEDIAN * float(np.median(usual_cost))))
