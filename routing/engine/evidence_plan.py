"""What to find out next: which requests to audit, and which models to try on them."""

from collections.abc import Sequence

import numpy as np

from routing.engine import audits, trials
from routing.engine.arrays import Bools, Floats
from routing.engine.assessment import Assessment
from routing.engine.inputs import Counts, Terms
from routing.engine.learner import KNOWN_BY
from routing.engine.state import MAX_PACE, AuditPlan, Divergence

URGENT_ON_SAFE_MODEL = 1.0  # Each request that waits for a trial is then paid for at the safe model's price.
URGENT = 0.15
SAFE_AUDITED = 0.5  # Of its answers, while a `max_drop` needs to know it better.
UNEXPLAINED_AUDITED = 0.25  # Of a model's answers, until audits have shown why its feedback has changed.
LEAST_SAFE_ERROR = 0.012


def needs_safe_labels(terms: Terms, assessment: Assessment, safe_error: float) -> bool:
    return terms.max_drop is not None and safe_error > max(LEAST_SAFE_ERROR, assessment.standard_error / 2)


def plan_evidence(
    terms: Terms,
    assessment: Assessment,
    counts: Counts,
    labels: Floats,
    prospects: trials.Prospects | None,
    *,
    on_safe_model: bool,
    changed: Bools,
    measure_safe: bool,
    heard: float = 0,
    divergences: Sequence[Divergence] = (),
) -> tuple[AuditPlan, dict[str, float]]:
    """The audits, and by model key the share of them on which it is tried. No `prospects`: no request has come."""
    is_safe, judge_usd = np.arange(len(terms.pool)) == terms.safe, None
    if prospects and terms.judge:
        judge_usd = float(terms.judge.usd(sum(tokens.mean() for tokens in prospects.forecast.tokens[:2])))
    rates, wanted = np.zeros(len(terms.pool)), 0
    if terms.trials:
        hopeful = prospects.shares(trials.HOPE) >= trials.USEFUL_SHARE if prospects else trials.first_tried(terms)
        missing = np.where(hopeful & ~is_safe, trials.FIRST_LABELS - labels - counts.trials_waiting, 0)
        rates, wanted = (missing > 0).astype(np.float64), int(max(missing.max(), 0)) * counts.trials_arrive
        if prospects:
            unused = prospects.shares() < trials.USEFUL_SHARE
            worth = unused & prospects.worth_more_trials(judge_usd or 0, counts.counted, counts.pace)
            rates = np.maximum.reduce([rates, worth, is_safe * measure_safe, trials.WATCHED * (changed & unused)])
    opening = audits.OPENING_AUDITS - assessment.drawn if counts.counted < audits.ADVANCE_UNTIL else 0
    urgency = max(
        (wanted > 0) * (URGENT_ON_SAFE_MODEL if on_safe_model else URGENT), (opening > 0) * audits.OPENING_URGENCY
    )
    tried = terms.trials and counts.trials_arrive
    heavy = np.where(is_safe, SAFE_AUDITED * (measure_safe and not tried), labels < KNOWN_BY)
    unexplained = {each.model_key for each in divergences if each.cause == "unknown"}
    heavy = np.maximum(heavy, [UNEXPLAINED_AUDITED * (key in unexplained) for key in terms.keys])
    room = bool(terms.audit_rate) and audits.has_room(terms.audit_rate, assessment)
    plan = AuditPlan(
        share_of_rate=audits.share_of_rate(
            terms.audit_rate,
            assessment,
            pace=counts.pace,
            heard=heard,
            price=prospects.price if prospects else 0,
            judge_usd=None if divergences else judge_usd,  # Audits are then worth more than their price.
        ),
        pace=min(counts.pace, MAX_PACE),
        urgent=max(wanted, opening, 0) * room,
        urgency=urgency,
        by_model=_by_key(terms, heavy * room),
    )
    return plan, _by_key(terms, rates)


def _by_key(terms: Terms, values: Floats) -> dict[str, float]:
    return {key: float(value) for key, value in zip(terms.keys, values, strict=True) if value}
