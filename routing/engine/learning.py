"""The one step that both the service and replay take: learn from the log, watch for divergence, and set the price."""

import numpy as np

from routing.engine.assessment import Assessment, assess, status_of
from routing.engine.divergence import check
from routing.engine.evidence import Evidence
from routing.engine.evidence_plan import needs_safe_labels, plan_evidence
from routing.engine.inputs import Counts, Log, Terms
from routing.engine.learner import Learner
from routing.engine.outlook import Outlook, outlook_for
from routing.engine.policy import opening_state
from routing.engine.reporting import information
from routing.engine.state import State, Status, Steering, Training, Watch
from routing.engine.training import is_due, train


def update(
    previous: State | None,
    terms: Terms,
    *,
    window: Evidence,
    counts: Counts,
    log: Log,
    rng: np.random.Generator,
    control: Evidence | None = None,
    stale: bool = False,
) -> State:
    """The task's next state. It may be called after any number of requests, labels or edits.

    `window` and `control` are the two arms' evidence over the SLA window. `stale` says that rows have left the log or
    come back. The learner is the same object unless a new one was published.
    """
    counted = counts.counted
    previous = previous if previous and (counted or previous.steering.training.examples) else opening_state(terms)
    learner, training, assessment = previous.learner, previous.steering.training, assess(window)
    others = assess(control) if control else Assessment()
    waited = sum(round(float(arm["waited"].sum())) for arm in (window, control) if arm)
    now = Training(counted=counted, audits=assessment.audits + others.audits, waited=waited, examples=counts.examples)
    watch, divergences = check(previous.steering, terms, learner.for_pool(terms), log, now, counts.pace)
    watch = _note_newcomers(watch, terms, learner, counted)
    changed = watch.changes != previous.steering.watch.changes
    if stale or changed or learner.keys != terms.keys or is_due(training, now):
        price = previous.steering.price
        learner, training = (
            train(learner, terms, log, watch, counted, rng, stale=stale, changed=changed, price=price),
            now,
        )
    outlook = outlook_for(terms, learner, assessment, watch, counts, log)
    # Before any traffic is routed, the control group's audits are those that there are to plan.
    audited = assessment if assessment.answers else others
    audits, trials = plan_evidence(
        terms,
        audited,
        counts,
        learner.labels,
        outlook.prospects,
        on_safe_model=outlook.safe_share > 0.5,
        changed=np.array([key in watch.changed_at for key in terms.keys]),
        measure_safe=needs_safe_labels(terms, audited, outlook.safe_error),
        heard=information(outlook.target, learner.complaint_rate, learner.praise_rate),
        divergences=divergences,
    )
    steering = Steering(
        status=_status(assessment, outlook, previous.steering.status),
        price=outlook.price,
        backlog=assessment.backlog,
        goal=outlook.goal,
        boldness=outlook.boldness,
        exploration_rate=outlook.exploration_rate,
        safe_level=outlook.safe_level,
        safe_error=outlook.safe_error,
        allowance=dict(zip(terms.keys, outlook.allowance.tolist(), strict=True)),
        audits=audits,
        trials=trials,
        reachable=None if assessment.estimate is None else outlook.reachable,
        divergences=divergences,
        routed=counts.routed,
        counted=counted,
        watch=watch,
        training=training,
    )
    return State(learner, steering)


def _note_newcomers(watch: Watch, terms: Terms, learner: Learner, counted: int) -> Watch:
    joined_at = {key: watch.joined_at.get(key) if key in learner.keys else counted for key in terms.keys}
    return watch.model_copy(update={"joined_at": {key: at for key, at in joined_at.items() if at is not None}})


def _status(assessment: Assessment, outlook: Outlook, before: Status) -> Status:
    status = status_of(assessment, outlook.target)
    if status in ("unverified", "holding") or outlook.reachable is None:
        return status
    # It takes more to say so than to go on saying so, or the status would flap.
    best = outlook.reachable if before == "unreachable" else outlook.reachable_at_best
    return "unreachable" if best < outlook.target else status
