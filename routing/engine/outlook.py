"""The price and each model's allowance, set on a task's latest requests as the best guide to its next."""

from dataclasses import dataclass, field, replace

import numpy as np

from routing.engine.allowance import MAY_REPLACE, PROBATION, SURE, YOUNG, YoungTask, earned, worst_losses
from routing.engine.arrays import Floats
from routing.engine.assessment import Z_95, Assessment
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.plans import gains_by_price
from routing.engine.evidence_plan import needs_safe_labels
from routing.engine.exploration import Exploration, boldness
from routing.engine.forecast import Forecast, Forecaster
from routing.engine.inputs import USUAL_LEVEL, Counts, Log, Rows, Terms
from routing.engine.learner import Learner, reader_for
from routing.engine.policy import opening_state
from routing.engine.pricing import Frontier, best_value, goal_for
from routing.engine.regression import sigmoid
from routing.engine.state import Watch
from routing.engine.training import EXAMPLE_ROWS, sample_of_prompts
from routing.engine.trials import Prospects

PRICING_ROWS = 500
YOUNG_ROWS = 1_500
KEPT_ON_SAFE_MODEL = 0.05  # The share of requests by which a `max_drop` measures it, where there are no trials.


@dataclass(frozen=True, eq=False)
class Outlook:
    target: float
    price: float
    allowance: Floats
    goal: float = 0.0
    boldness: dict[str, float] = field(default_factory=dict)
    safe_level: float = USUAL_LEVEL
    safe_error: float = 0.25
    safe_share: float = 1.0  # Of the next requests.
    exploration_rate: float = 0.0
    reachable: float | None = None
    reachable_at_best: float = 1.0  # If any one model proves as good as the evidence still allows.
    prospects: Prospects | None = None


def recent_prompts(log: Log, learner: Learner, count: int) -> Rows:
    recent = log.latest(count, "all", word_format=learner.word_format)
    if len(recent) == count:
        return recent
    return sample_of_prompts(recent, log.examples(EXAMPLE_ROWS, word_format=learner.word_format))[-count:]


def safe_model_level(terms: Terms, learner: Learner, forecast: Forecast) -> tuple[float, float]:
    """Its satisfaction on these requests, and the standard error of that."""
    chances = forecast.satisfaction[:, terms.safe]
    doubt = float(np.sqrt(learner.satisfaction.level_covariance[terms.safe, terms.safe]))
    return float(chances.mean()), doubt * float((chances * (1 - chances)).mean())


def outlook_for(
    terms: Terms, learner: Learner, assessment: Assessment, watch: Watch, counts: Counts, log: Log
) -> Outlook:
    is_young, is_safe = counts.routed < YOUNG, np.arange(len(terms.pool)) == terms.safe
    rows = recent_prompts(log, learner, YOUNG_ROWS if is_young and counts.routed > PRICING_ROWS else PRICING_ROWS)
    if not len(rows):
        return Outlook(terms.target_at(USUAL_LEVEL), opening_state(terms).steering.price, is_safe.astype(np.float64))
    forecaster, covariance = Forecaster(terms, learner), learner.satisfaction.level_covariance
    forecast = forecaster.forecast(rows[-PRICING_ROWS:].requests)
    safe_level, safe_error = safe_model_level(terms, learner, forecast)
    target, error = terms.target_at(safe_level), assessment.standard_error
    goal = goal_for(replace(terms, target=target), assessment, learner, safe_error * (terms.max_drop is not None))
    bold = boldness(terms, assessment, watch, counts.counted)
    exploration = Exploration.of(learner, bold, counts.counted)
    levels = forecast.satisfaction.mean(axis=0)
    losses = worst_losses(levels, learner.labels, terms.safe)
    # Only while the safe model has the traffic does its lead pay for another's trial.
    lead = (safe_level - SURE * safe_error - target) * (is_young and not watch.joined_at)
    on_probation = np.array([counts.counted < watch.joined_at.get(key, -PROBATION) + PROBATION for key in terms.keys])
    allowance = np.where(is_safe, 1, earned(levels, losses, target, lead, on_probation))
    gains = gains_by_price(reader_for(terms, learner), forecast, rows[-PRICING_ROWS:], allowance >= MAY_REPLACE)
    frontier = Frontier.of(forecast, exploration, gains)
    price = free_price = frontier.price_for(goal, age=counts.routed, error=error)
    if (allowance < 1).any():
        frontier = Frontier.of(forecast, exploration.within(allowance, counts.counted), gains)
        price = max(frontier.price_for(goal, age=counts.routed, error=error), free_price * (lead > 0))
    off_safe = 1.0
    if is_young:
        so_far = forecaster.forecast(rows.requests) if len(rows) > PRICING_ROWS else forecast
        if reader := reader_for(terms, learner):
            seen, _ = reader.log_odds(so_far.log_odds, so_far.features, drafts := Drafts(rows.drafts))
            read = (drafts.drafted | (drafts.rejected != NOBODY))[:, None] & (
                rows.model[:, None] == np.arange(len(is_safe))
            )
            so_far = replace(so_far, satisfaction=np.where(read, sigmoid(seen), so_far.satisfaction))
        served = rows.routed & (rows.model >= 0)
        young = YoungTask(so_far, rows.model, served, counts.routed, covariance, losses, terms.safe, target)
        price, off_safe = young.safe_start(frontier, price)
    if not (terms.trials and counts.trials_arrive) and needs_safe_labels(terms, assessment, safe_error):
        off_safe = min(off_safe, 1 - KEPT_ON_SAFE_MODEL)

    chosen, doubt = frontier.choices(price), np.sqrt(np.diag(covariance))
    now, top = frontier.planned(price), frontier.planned(frontier.max_price)
    leaning = sigmoid(forecast.log_odds + exploration.lean) + now.satisfaction - forecast.satisfaction
    usual = best_value(now.charged, leaning, price)
    dearly = best_value(top.cost, top.satisfaction, frontier.max_price)
    reachable = float(top.satisfaction[np.arange(len(dearly)), dearly].mean())
    return Outlook(
        target=target,
        price=price,
        allowance=np.where(is_safe, 1, allowance * off_safe),
        goal=goal,
        boldness=bold,
        safe_level=safe_level,
        safe_error=safe_error,
        safe_share=1 - off_safe * float(np.mean(chosen != terms.safe)),
        exploration_rate=off_safe * float(np.mean(usual != chosen)),
        reachable=reachable,
        reachable_at_best=max(reachable + error, float(sigmoid(forecast.log_odds + Z_95 * doubt).mean(axis=0).max())),
        prospects=Prospects(forecast, free_price, doubt, gains(free_price) if gains else None),
    )
