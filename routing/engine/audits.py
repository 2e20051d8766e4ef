"""How likely a request is to be drawn for audit. `audit_rate` is the ceiling in the long run."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.assessment import Z_95, Assessment
from routing.engine.state import AuditPlan

OPENING_AUDITS = 50  # Drawn at once, so that a new task is verified as soon as they are answered.
OPENING_URGENCY = 0.5
WINDOW_AUDITS = 60  # Twice what an estimate needs, so that chance never leaves a quiet task's window short.
ADVANCE_UNTIL = 10_000  # A task may draw the audits of this many answers in advance.
OVERDRAFT = 200
REPAID_OVER = 2_000
PRECISE_ENOUGH = 0.005  # Half the interval's width.
MIN_THINNING = 0.1

# Where a judge is paid for each audit.
PLAIN_AUDITS = 300  # Until they are as good as a plain sample of this size, they are worth having at any price.
ENOUGH_HEARD = 0.08  # Where users say less, audits are also what shows that a model has become worse.
MARGIN_ERRORS = 0.8
WANTED_HALF_WIDTH, WANTED_BY = 0.0225, 100_000


def audit_probability(plan: AuditPlan, audit_rate: float, served_since: Ints) -> Floats:
    """For requests that come this long after the plan was made.

    >>> audit_probability(AuditPlan(pace=400), 0.05, np.array([0]))
    array([0.15])
    """
    if not audit_rate:
        return np.zeros(len(served_since))
    quiet = WINDOW_AUDITS / np.maximum(plan.pace + served_since, WINDOW_AUDITS)
    urgent = plan.urgency * (served_since * plan.urgency < plan.urgent)
    needed: Floats = np.maximum(quiet, urgent)
    return np.maximum(needed, plan.share_of_rate * audit_rate)


def has_room(audit_rate: float, assessment: Assessment) -> bool:
    """Whether more audits than the rate gives may be drawn now."""
    return assessment.drawn < audit_rate * max(assessment.answers, ADVANCE_UNTIL) + OVERDRAFT


def share_of_rate(
    audit_rate: float, assessment: Assessment, *, pace: float, price: float, judge_usd: float | None, heard: float
) -> float:
    """Less than all of it while an advance is repaid, and where more audits would not be worth their cost.

    `heard` is what users' feedback on an answer is worth in verdicts.
    """
    if not audit_rate or assessment.low is None or assessment.high is None:
        return 1.0
    ahead = max(REPAID_OVER, ADVANCE_UNTIL - assessment.answers)
    repaying = max((audit_rate * (assessment.answers + ahead) - assessment.drawn) / ahead / audit_rate, 0.5)
    precise = max(((assessment.high - assessment.low) / 2 / PRECISE_ENOUGH) ** 4, MIN_THINNING)
    by_value = 1.0
    if judge_usd and (assessment.spread / assessment.standard_error) ** 2 >= PLAIN_AUDITS:
        by_value = _worth_drawing(assessment, pace, price / judge_usd) / audit_rate
        by_value = max(by_value, 1 - heard / ENOUGH_HEARD)
    return min(repaying if assessment.drawn > 1.05 * audit_rate * assessment.answers else 1, precise, by_value, 1)


def _worth_drawing(assessment: Assessment, pace: float, price_over_judge: float) -> float:
    """The margin costs k/√n for each answer and the judge c·n, so the best n grows as the 2/3 power of the answers."""
    answers, spread = assessment.answers, assessment.spread
    best = (answers * price_over_judge * MARGIN_ERRORS * spread / 2) ** (2 / 3)
    enough = (Z_95 * spread / WANTED_HALF_WIDTH) ** 2
    return float(max(2 / 3 * best / answers, enough / max(min(pace, max(answers, WANTED_BY)), 1)))
