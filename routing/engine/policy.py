"""Choosing a model for each request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from routing.engine.allowance import MAY_REPLACE
from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.assessment import Assessment
from routing.engine.audits import audit_probability
from routing.engine.cascade.planning import Planning, after_rejections
from routing.engine.cascade.review import Drafting
from routing.engine.costs import TOKENS_PER_PRICE
from routing.engine.evidence_plan import plan_evidence
from routing.engine.exploration import DRAWS, Exploration
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Counts, Requests, Terms
from routing.engine.learner import Learner, reader_for
from routing.engine.lengths import USUAL_TOKENS
from routing.engine.pricing import MIN_PRICE
from routing.engine.regression import sigmoid
from routing.engine.state import State, Steering

UNVERIFIED_FOR = 500  # A task may route by its examples this long before it must have audits to show.
UNVERIFIED_EXPLORATION = 0.05
FLOOR = 0.005  # Each model keeps a share of this, less the dearer it is, so that a recovery is noticed.
OPENING_PRICE_OVER_MEDIAN = 5.0
CLOSED_USD = 1e9  # A closed model is chosen only where a request allows no open one, and then the likeliest is.

_REASONS = np.array(["best_value", "unproven", "unverified", "explored"])
_BEST_VALUE, _UNPROVEN, _UNVERIFIED, _EXPLORED = range(4)


@dataclass(frozen=True, eq=False)
class Choices:
    """Arrays of [requests], then of [requests, models]."""

    model: Ints
    probability: Floats
    explored: Bools
    reason: NDArray[np.str_]
    audit: Bools
    trials: Bools  # [requests, models]: those to try on it.
    audit_probability: Floats  # The chance of a draw, whether or not it came up.
    predicted: Floats
    cost: Floats  # USD for the whole turn.
    tokens: tuple[Floats, Floats, Floats, Floats]  # As in `Forecast`.
    score: Floats  # Lower is better; it ranks the fallbacks.
    drafting: Drafting | None = None


class Policy:
    """A task's routing rule at one moment. `terms` may be newer than `state`; no state means a new task."""

    def __init__(self, terms: Terms, state: State | None) -> None:
        state = state or opening_state(terms)
        self._terms, self._steering = terms, state.steering
        self._forecaster = Forecaster(terms, state.learner)
        learner, steering = self._forecaster.learner, state.steering
        self._models = np.arange(len(terms.pool))
        # A model that joined after the state was made has earned nothing yet.
        earned = dict.fromkeys(state.learner.keys, 1.0) if steering.allowance is None else steering.allowance
        allowance = np.where(self._models == terms.safe, 1, self._by_model(earned))
        exploration = Exploration.of(learner, steering.boldness, steering.counted).within(allowance, steering.counted)
        self._lean, self._draws, self._closed = exploration.lean, exploration.draws, exploration.closed
        self._any_closed, self._open_share = bool(self._closed.any()), np.minimum(allowance * DRAWS, 1)
        self._reader, self._may_replace = reader_for(terms, learner), allowance >= MAY_REPLACE
        self._least_audited = self._by_model(steering.audits.by_model)
        self._trial_rates = self._by_model(steering.trials) * terms.trials
        self.price = max(steering.price, MIN_PRICE)
        self.target = terms.target_at(steering.safe_level)
        self.target_error = 0.0 if terms.max_drop is None else steering.safe_error
        self.habits, self.word_format = learner.habits, learner.word_format
        self.backlog = steering.backlog
        self.complaint_rate, self.praise_rate = learner.complaint_rate, learner.praise_rate

    def _by_model(self, by_key: Mapping[str, float]) -> Floats:
        return np.array([by_key.get(key, 0.0) for key in self._terms.keys])

    def choose(
        self,
        requests: Requests,
        *,
        allowed: Bools,
        rng: np.random.Generator,
        served_since: int = 0,
        explore: Bools | None = None,
        surcharge: Floats | None = None,
        may_draft: Bools | None = None,
        rejected: Ints | None = None,
    ) -> Choices:
        """Choose among each request's `allowed` models, of which there must be one.

        `served_since` counts the turns since the state was made, so that what it grants runs out even if learning
        has stalled. `explore` can forbid a request's exploration, and `surcharge` adds USD to a model's cost.
        `may_draft` marks the requests whose reply can be read before it is delivered, and `rejected` names the
        model whose reply to this request the application has rejected, or NOBODY.
        """
        forecast = self._forecaster.forecast(requests)
        each, luck = np.arange(len(requests)), rng.random((3, len(requests)))
        if self._reader and rejected is not None:
            forecast = after_rejections(self._reader, forecast, rejected)
        charged = forecast.cost if surcharge is None else forecast.cost + surcharge
        planning = None
        if self._reader or may_draft is not None:
            usable, priced = allowed & self._may_replace, replace(forecast, cost=charged)
            # Its own stream, so that a replay draws the same audits with the cascade as without.
            planning = Planning(self._reader, priced, self.price, usable, may_draft, rejected, rng.spawn(1)[0])
            charged = charged + planning.gains.cost - self.price * planning.gains.satisfaction
        cost = np.where(allowed, charged, np.inf)
        score = charged - self.price * sigmoid(forecast.log_odds + self._lean)
        shifts = self._draws if explore is None else np.where(explore[:, None, None], self._draws, self._lean)
        drawn = cost[:, None] - self.price * sigmoid(forecast.log_odds[:, None] + shifts)
        usual = np.where(allowed, score, np.inf).argmin(axis=1)
        if self._any_closed:
            drawn = np.where(self._closed & allowed[:, None], CLOSED_USD * (2 - forecast.satisfaction[:, None]), drawn)
        chances = self._chances(drawn.argmin(axis=2), np.where(allowed, forecast.cost, np.inf), explore)
        unverified = self._unverified(each + served_since)
        if unverified is not None:
            safest = self._safest(allowed, forecast.satisfaction)
            kept: Floats = np.where(unverified, UNVERIFIED_EXPLORATION * (1 if explore is None else explore), 1)
            elsewhere: Floats = 1 - chances[each, safest]
            kept = kept / np.maximum(elsewhere, 1e-12)
            chances *= np.minimum(kept, 1)[:, None]
            chances[each, safest] += 1 - chances.sum(axis=1)
        cumulative = chances.cumsum(axis=1)
        model = (cumulative > luck[0, :, None] * cumulative[:, -1:]).argmax(axis=1)
        # Where its best guess is a model that has not earned the request, it takes a safer one. That explores nothing.
        held_back = (model != usual) & (self._closed[-1, usual] & ~self._closed[-1, model])
        reason = np.where(model == usual, _BEST_VALUE, _EXPLORED)
        reason = np.where(held_back, _UNPROVEN, reason)
        if unverified is not None:
            reason = np.where(unverified, np.where(model == safest, _UNVERIFIED, _EXPLORED), reason)
        by_plan, least = self.audit_probability(each + served_since), self._least_audited[model]
        audit_chance = np.maximum(by_plan, least)
        audit = luck[1] < audit_chance
        drafting = None
        if planning and may_draft is not None:
            planned, judged = (reason == _BEST_VALUE) | (reason == _UNPROVEN), audit & (self._terms.judge is not None)
            drafting, trying = planning.drafting(model, planned, judged, explore)
            reason = np.where(trying, _EXPLORED, reason)
        chance = chances[each, model]
        return Choices(
            model=model,
            probability=np.minimum(chance, 1),
            explored=reason == _EXPLORED,
            reason=_REASONS[reason],
            audit=audit,
            trials=audit[:, None] & (luck[2, :, None] < self._trial_rates) & (model[:, None] != self._models),
            audit_probability=audit_chance,
            predicted=forecast.satisfaction,
            cost=forecast.cost,
            tokens=forecast.tokens,
            score=score + CLOSED_USD * (self._open_share < 1) * (2 - forecast.satisfaction),
            drafting=drafting,
        )

    def audit_probability(self, served_since: Ints) -> Floats:
        return audit_probability(self._steering.audits, self._terms.audit_rate, served_since)

    def trials_for(self, luck: float) -> Bools:
        """For an audited request that the router did not choose a model for."""
        return np.asarray(luck < self._trial_rates)

    def _chances(self, picks: Ints, cost: Floats, explore: Bools | None) -> Floats:
        """Each model's share of the draws, over a floor that is lower for a dearer model."""
        floor = (
            (cost.min(axis=1, keepdims=True) + 1e-9) / (cost + 1e-9) * (FLOOR / len(self._models) * self._open_share)
        )
        if explore is not None:
            floor *= explore[:, None]
        shares = (picks[:, None, :] == self._models[:, None]).sum(axis=2) / DRAWS
        return np.asarray(shares * (1 - floor.sum(axis=1, keepdims=True)) + floor)

    def _unverified(self, served_since: Ints) -> Bools | None:
        if self._steering.status != "unverified":
            return None
        return served_since + self._steering.routed >= UNVERIFIED_FOR

    def _safest(self, allowed: Bools, predicted: Floats) -> Ints:
        """The safe model or, where it is not allowed, the one most likely to satisfy."""
        safe = self._terms.safe
        return np.where(allowed[:, safe], safe, np.where(allowed, predicted, -1).argmax(axis=1))


def opening_state(terms: Terms) -> State:
    """The state of a task that has had no request."""
    usual_cost = terms.list_prices * USUAL_TOKENS / TOKENS_PER_PRICE
    learner = Learner.untrained(terms)
    nothing_changed = np.zeros(len(terms.pool), bool)
    audits, trials = plan_evidence(
        terms,
        Assessment(),
        Counts(),
        learner.labels,
        None,
        on_safe_model=True,
        changed=nothing_changed,
        measure_safe=False,
    )
    price = OPENING_PRICE_OVER_MEDIAN * float(np.median(usual_cost))
    return State(learner, Steering(price=price, allowance={}, audits=audits, trials=trials))
