"""The one step that both the service and replay take: learn from the log, watch for divergence, and set the price."""

from dataclasses import dataclass
from math import inf

import numpy as np

from routing.engine.assessment import Z_95, Assessment, assess, status_of
from routing.engine.audits import audit_probability, audit_thinning
from routing.engine.divergence import check
from routing.engine.evidence import Evidence
from routing.engine.exploration import Exploration, boldness
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Log, Terms
from routing.engine.policy import opening_state
from routing.engine.pricing import Frontier, best_value, goal_for
from routing.engine.regression import sigmoid
from routing.engine.state import MAX_PACE, Learner, State, Status, Steering, Training, Watch
from routing.engine.training import is_due, train

PRICING_ROWS = 500


def update(
    previous: State | None,
    terms: Terms,
    *,
    window: Evidence,
    routed: int,
    counted: int,
    log: Log,
    rng: np.random.Generator,
    pace: float = inf,
    stale: bool = False,
) -> State:
    """The task's next state. It may be called after any number of requests, labels or edits.

    `window` is the routed arm's evidence over the SLA window, by model. `routed` and `counted` are the lifetime
    turns in that arm and in both, and `pace` is how many a whole window holds at the task's present rate. `stale` says
    that rows have left the log or come back. The learner is the same object unless a new one was published.
    """
    previous = previous if previous and counted else opening_state(terms)
    learner, training, assessment = previous.learner, previous.steering.training, assess(window)
    now = Training(counted=counted, audits=assessment.audits, waited=round(float(window["waited"].sum())))
    watch, divergences = check(previous.steering, terms, learner.for_pool(terms), log, now, pace)
    watch = _note_newcomers(watch, terms, learner, counted)
    if stale or learner.keys != terms.keys or watch.changes != previous.steering.watch.changes or is_due(training, now):
        learner, training = train(learner, terms, log, watch, counted, rng, stale=stale), now
    bold, goal = boldness(terms, assessment, watch, counted), goal_for(terms, assessment, learner)
    outlook = _outlook(terms, learner, Exploration.of(learner, bold, counted), goal, assessment, log, routed)
    thinning = audit_thinning(assessment.low, assessment.high)
    steering = Steering(
        status=_status(assessment, terms.target, outlook, previous.steering.status),
        price=outlook.price,
        backlog=assessment.backlog,
        goal=goal,
        boldness=bold,
        exploration_rate=outlook.exploration_rate,
        audit_probability=float(audit_probability(np.array([counted]), terms.audit_rate, thinning, pace)[0]),
        audit_thinning=thinning,
        pace=min(pace, MAX_PACE),
        reachable=None if assessment.estimate is None else outlook.reachable,
        divergences=divergences,
        routed=routed,
        counted=counted,
        watch=watch,
        training=training,
    )
    return State(learner, steering)


def _note_newcomers(watch: Watch, terms: Terms, learner: Learner, counted: int) -> Watch:
    joined_at = {key: watch.joined_at.get(key) if key in learner.keys else counted for key in terms.keys}
    return watch.model_copy(update={"joined_at": {key: at for key, at in joined_at.items() if at is not None}})


@dataclass(frozen=True)
class _Outlook:
    price: float
    exploration_rate: float = 0.0
    reachable: float | None = None
    reachable_at_best: float = 1.0  # If any one model proves as good as the evidence still allows.


def _outlook(
    terms: Terms, learner: Learner, exploration: Exploration, goal: float, assessment: Assessment, log: Log, age: int
) -> _Outlook:
    """Set the price on the latest requests, as the best guide to the next."""
    recent = log.latest(PRICING_ROWS, "all", word_format=learner.word_format)
    if not len(recent):
        return _Outlook(opening_state(terms).steering.price)
    forecast = Forecaster(terms, learner).forecast(recent.requests)
    frontier = Frontier.of(forecast, exploration)
    price = frontier.price_for(goal, age=age, error=assessment.standard_error)
    usual = best_value(forecast.cost, sigmoid(forecast.log_odds + exploration.lean), price)
    explored = float(np.mean(usual != best_value(forecast.cost, frontier.believed, price)))
    dearly = best_value(forecast.cost, forecast.satisfaction, frontier.max_price)
    reachable = float(forecast.satisfaction[np.arange(len(recent)), dearly].mean())
    hopes = sigmoid(forecast.log_odds + Z_95 * np.sqrt(np.diag(learner.satisfaction.level_covariance))).mean(axis=0)
    return _Outlook(price, explored, reachable, max(reachable + assessment.standard_error, float(hopes.max())))


def _status(assessment: Assessment, target: float, outlook: _Outlook, before: Status) -> Status:
    status = status_of(assessment, target)
    if status in ("unverified", "holding") or outlook.reachable is None:
        return status
    # It takes more to say so than to go on saying so, or the status would flap.
    best = outlook.reachable if before == "unreachable" else outlook.reachable_at_best
    return "unreachable" if best < target else status
