"""What each target would cost, read from the same frontier that sets the price."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from routing.engine.arrays import Floats
from routing.engine.assessment import MIN_AUDITS, Z_95, Assessment
from routing.engine.cascade.plans import gains_by_price
from routing.engine.exploration import Exploration, doubt_of
from routing.engine.forecast import Forecast, Forecaster
from routing.engine.inputs import Log, Terms
from routing.engine.learner import Learner, known_models, reader_for
from routing.engine.outlook import recent_prompts, safe_model_level
from routing.engine.pricing import GROWN, MIN_PRICE, Frontier, best_value, goal_for
from routing.engine.regression import sigmoid
from routing.engine.state import State

SAMPLE_ROWS = 1_000
PRICES = 48
SETTLED = 100_000  # Requests.
EARNING_SHARE = 0.02  # A model that wins less of the traffic at every price is not worth its place.

Worth = Literal["earns", "unproven", "never"]


@dataclass(frozen=True)
class Point:
    """One target's expected model spend per request in the near future, in USD, with a 95% interval."""

    target: float
    cost: float
    low: float
    high: float
    shares: tuple[float, ...]  # Of traffic, in the order of the pool.


@dataclass(frozen=True)
class Prospect:
    """A model as if it answered every request, and whether any target has a use for it.

    "unproven": it has too few labels to say, or would have a use if it proved as good as its evidence still allows.
    """

    key: str
    satisfaction: float  # With its 95% interval.
    low: float
    high: float
    labels: float  # What its evidence is worth in verdicts. With none, its level is a guess from its price.
    cost: float
    peak_share: float
    worth: Worth


@dataclass(frozen=True)
class Plan:
    points: tuple[Point, ...]  # Every whole percentage from `floor` to `reachable`, and today's target.
    today: Point  # For a target out of reach, what the best that the pool can do costs.
    floor: float  # What the cheapest routing already gives: a lower target saves nothing.
    reachable: float  # The highest reachable target, with its 95% interval.
    reachable_low: float
    reachable_high: float
    models: tuple[Prospect, ...]
    safe: Prospect
    requests: int  # The recent requests, or examples' prompts, that it was computed on.
    from_examples: bool  # Its prompts came from a file.


@dataclass(frozen=True, eq=False)
class Curve:
    """The frontier at a rising series of prices, with standard errors."""

    satisfaction: Floats
    satisfaction_error: Floats
    cost: Floats
    cost_error: Floats
    shares: Floats  # [prices, models]

    def point(self, target: float, level: float) -> Point:
        """`level` is the satisfaction that the router would aim at."""
        doubt = Z_95 * self.satisfaction_error
        cost, *shares = (float(np.interp(level, self.satisfaction, of)) for of in (self.cost, *self.shares.T))
        # If the predictions prove too high, the backlog pushes the price up the curve until the goal is truly met.
        low = np.interp(level, np.maximum.accumulate(self.satisfaction + doubt), self.cost)
        high = np.interp(level, np.maximum.accumulate(self.satisfaction - doubt), self.cost)
        noise = Z_95 * np.interp(level, self.satisfaction, self.cost_error)
        return Point(
            target=target,
            cost=cost,
            low=max(0.0, cost - float(np.hypot(cost - low, noise))),
            high=cost + float(np.hypot(high - cost, noise)),
            shares=tuple(shares),
        )


def plan(state: State, terms: Terms, log: Log, assessment: Assessment, control_audits: int = 0) -> Plan | None:
    """None without enough audits, in either group, or examples: the predictions' level is then a guess."""
    forecaster = Forecaster(terms, state.learner)
    learner, verified = forecaster.learner, assessment.estimate is not None
    if max(assessment.audits + control_audits, learner.labels.sum()) < MIN_AUDITS:
        return None
    if not len(recent := recent_prompts(log, learner, SAMPLE_ROWS)):
        return None
    forecast = forecaster.forecast(recent.requests)
    gains = gains_by_price(reader_for(terms, learner), forecast, recent, known_models(terms, learner))
    frontier = Frontier.of(forecast, Exploration.of(learner, {}, seed=0), gains)
    prices = np.append(MIN_PRICE, frontier.max_price * np.geomspace(1e-5, 1, PRICES))
    from_examples = bool(recent.imported.any())
    if from_examples:  # For prompts like the file's. How far live traffic differs from them is not known yet.
        curve = _curve(frontier, prices, doubt_of(learner), 0.5 / np.sqrt(len(recent)))
    else:
        curve = _curve(frontier, prices, learner.satisfaction.level_covariance, assessment.standard_error * verified)
    floor, reachable = float(curve.satisfaction[0]), float(curve.satisfaction[-1])
    doubt = Z_95 * float(curve.satisfaction_error[-1])
    shown = {percent / 100 for percent in range(1, 100) if floor - 0.05 <= percent / 100 <= reachable}
    safe_level, safe_error = safe_model_level(terms, learner, forecast)
    today, target_error = terms.target_at(safe_level), safe_error * (terms.max_drop is not None)
    targets, owed = sorted(shown | {today}), assessment if verified else Assessment()
    goals = np.array(
        [goal_for(replace(terms, target=each), owed, learner, target_error * (each == today)) for each in targets]
    )
    # A young task stops short of a dear goal for a while, which is no guide to what the target costs.
    age = state.steering.routed + GROWN if verified else SETTLED
    levels = frontier.levels_for(goals, age=age, error=assessment.standard_error)
    points = {target: curve.point(target, level) for target, level in zip(targets, levels.tolist(), strict=True)}
    models = _prospects(terms, forecast, learner, prices[::4])
    return Plan(
        points=tuple(point for target, point in points.items() if target <= reachable),
        today=points[today],
        floor=floor,
        reachable=reachable,
        reachable_low=max(0.0, reachable - doubt),
        reachable_high=min(1.0, reachable + doubt),
        models=models,
        safe=models[terms.safe],
        requests=len(recent),
        from_examples=from_examples,
    )


def _curve(frontier: Frontier, prices: Floats, level_covariance: Floats, least_error: float) -> Curve:
    requests, models = frontier.cost.shape
    planned = [frontier.planned(price) for price in prices]
    chosen = np.array([each.choices(price) for each, price in zip(planned, prices, strict=True)])
    by_price = np.array([(each.cost, each.satisfaction) for each in planned]).swapaxes(0, 1)
    cost, satisfaction = by_price[:, np.arange(len(prices))[:, None], np.arange(requests), chosen]
    # How far mean satisfaction moves with each model's level, which carries the levels' doubt over to it.
    pull = np.array([np.bincount(c, p * (1 - p), models) for c, p in zip(chosen, satisfaction, strict=True)]) / requests
    error = np.sqrt(np.einsum("pm,mn,pn->p", pull, level_covariance, pull))
    return Curve(
        satisfaction=np.maximum.accumulate(satisfaction.mean(axis=1)),
        satisfaction_error=np.maximum(error, least_error),
        cost=cost.mean(axis=1),
        cost_error=cost.std(axis=1) / np.sqrt(requests),
        shares=np.array([np.bincount(c, minlength=models) for c in chosen]) / requests,
    )


def _prospects(terms: Terms, forecast: Forecast, learner: Learner, prices: Floats) -> tuple[Prospect, ...]:
    def peak_share(model: int, satisfaction: Floats) -> float:
        return max(float(np.mean(best_value(forecast.cost, satisfaction, price) == model)) for price in prices)

    prospects, doubt = [], np.sqrt(np.diag(doubt_of(learner)))
    reach = Z_95 * np.sqrt(np.diag(learner.satisfaction.level_covariance))
    levels = np.transpose([sigmoid(forecast.log_odds + side * reach).mean(axis=0) for side in (0, -1, 1)]).tolist()
    for model, key in enumerate(terms.keys):
        share = peak_share(model, forecast.satisfaction)
        worth: Worth = "earns" if known_models(terms, learner)[model] else "unproven"
        if share < EARNING_SHARE:
            at_best = sigmoid(forecast.log_odds + Z_95 * doubt * (np.arange(len(doubt)) == model))
            worth = "never" if peak_share(model, at_best) < EARNING_SHARE else "unproven"
        (level, low, high), cost = levels[model], float(forecast.cost[:, model].mean())
        prospects.append(Prospect(key, level, low, high, float(learner.labels[model]), cost, share, worth))
    return tuple(prospects)
