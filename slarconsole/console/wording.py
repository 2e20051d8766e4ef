"""An assessment, and a bill, in words."""

from feedback.reporting.bill import LEAST_USD, Line
from feedback.reporting.sla_report import Report
from routing.engine.assessment import MIN_AUDITS, Assessment
from routing.formatting import MISSING, count, percent, usd

_BASES = {
    "none": "No audits",
    "reviewers": "Reviewers",
    "judge": "Judge alone, model-labelled",
    "corrected_judge": "Judge, model-labelled and corrected",
    "declared_random": "Ratings declared random",
}


def span(low: float | None, high: float | None, digits: int = 1) -> str:
    return MISSING if low is None else f"{percent(low, digits)[:-1]}–{percent(high, digits)}"


def interval(assessment: Assessment) -> str:
    return span(assessment.low, assessment.high)


def satisfaction(assessment: Assessment) -> str:
    if assessment.estimate is None:
        return "an unknown level, for want of audits"
    return f"{percent(assessment.estimate)} ({interval(assessment)})"


def basis(assessment: Assessment) -> str:
    """What an estimate rests on, in a few words."""
    return _BASES[assessment.basis]


def proof(assessment: Assessment) -> str:
    """How firmly an estimate that meets its target does so."""
    if assessment.basis == "judge":
        return "By the judge alone"
    return "Proven" if assessment.proven else "Not yet proven"


def cents(amount: float) -> str:
    """To the cent however large, as on an invoice."""
    return f"${amount:,.2f}" if amount >= 1 else usd(amount)


def overheads(spent: Line | Report) -> str:
    """The parts of some spend that served no request."""
    parts = {"the judge": spent.judge_usd, "trials": spent.trial_usd, "evaluations": spent.evaluation_usd}
    return ", ".join(f"{cents(amount)} on {name}" for name, amount in parts.items() if amount > LEAST_USD)


def evidence(assessment: Assessment) -> str:
    """What an estimate rests on, in full."""
    audits, pairs = count(assessment.audits), count(assessment.pairs)
    if assessment.estimate is None:
        return f"{audits} of the {MIN_AUDITS} answered audits that an estimate needs."
    if assessment.basis == "reviewers":
        return f"{audits} randomly drawn audits, answered by reviewers."
    if assessment.basis == "declared_random":
        return f"{audits} labels, counting users' ratings, which an operator has declared to be a random sample."
    judged = f"{audits} randomly drawn audits, model-labelled by a judge where no reviewer answered."
    if not assessment.pairs:
        return f"{judged} No reviewer has checked the judge, so its errors are not in the interval."
    agreed = f"The judge agreed with reviewers on {percent(assessment.agreement, 0)} of {pairs}"
    if assessment.basis == "judge":
        return f"{judged} {agreed}: too few to correct for its errors, which are not in the interval."
    return f"{judged} {agreed}, and the estimate is corrected for its errors."
