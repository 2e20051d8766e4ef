"""The one step that both the service and replay take: learn from the log, watch for divergence, and set the price."""

import numpy as np

from routing.engine.assessment import assess, status_of
from routing.engine.audits import audit_probability, audit_thinning
from routing.engine.divergence import check
from routing.engine.evidence import Evidence
from routing.engine.forecast import DRAWS, Forecaster
from routing.engine.inputs import Log, Terms
from routing.engine.policy import Policy
from routing.engine.pricing import Frontier, best_value, goal_for
from routing.engine.regression import sigmoid
from routing.engine.state import Learner, State, Status, Steering, Training
from routing.engine.training import is_due, train, words_of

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
) -> State:
    """The task's next state. It may be called after any number of requests, labels or edits.

    `window` is the routed arm's evidence over the SLA window, by model. `routed` and `counted` are the lifetime
    decisions in that arm and in both. The learner is the same object unless a new one was published.
    """
    before = previous.steering if previous else Steering()
    learner = previous.learner if previous else Learner.untrained(terms)
    assessment = assess(window)
    training = before.training
    now = Training(counted=counted, audits=assessment.audits, waited=round(float(window["waited"].sum())))
    watch, divergences = check(before, terms, learner.for_pool(terms), log, now)
    changed = (watch.changed_at, watch.reporting_changed_at) != (
        before.watch.changed_at,
        before.watch.reporting_changed_at,
    )
    if changed or learner.keys != terms.keys or is_due(training, now):
        learner, training = train(learner, terms, log, watch, counted, rng), now

    status: Status = status_of(assessment, terms.target)
    goal = goal_for(terms.target, assessment)
    price, reachable, exploration = Policy(terms, None).price if counted < 100 else before.price, None, 0.0
    recent = log.latest(PRICING_ROWS, "all", words=True)
    if len(recent):
        forecaster = Forecaster(terms, learner, seed=counted)
        forecast = forecaster.forecast(words_of(recent), recent.input_tokens)
        believed = sigmoid(forecast.log_odds + forecaster.draws[np.arange(len(recent)) % DRAWS])
        frontier = Frontier(forecast.cost, forecast.satisfaction, believed)
        best = frontier.at(frontier.max_price)[1]
        price = frontier.price_for(min(goal, best - 0.005))
        usual = best_value(forecast.cost, sigmoid(forecast.log_odds + forecaster.lean), price)
        exploration = float(np.mean(usual != best_value(forecast.cost, believed, price)))
        if status != "unverified":
            reachable = best
            if status != "holding" and best + 2 * assessment.standard_error < terms.target:
                status = "unreachable"
    thinning = audit_thinning(assessment)
    steering = Steering(
        status=status,
        price=price,
        backlog=assessment.backlog,
        goal=goal,
        exploration_rate=exploration,
        audit_probability=thinning * float(audit_probability(np.array([counted]), terms.audit_rate)[0]),
        audit_thinning=thinning,
        reachable=reachable,
        routed=routed,
        counted=counted,
        watch=watch,
        divergences=divergences,
        training=training,
    )
    return State(learner, steering)
