"""Figures as people read them. A missing one is a dash, never a zero."""

from math import floor, isnan, log10

from routing.engine.assessment import MIN_AUDITS, Assessment

MISSING = "–"
MINUS = "−"
DUST = 1e-10  # Sums that were added and taken away again leave this much.
_LARGE = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_PERIODS = ((86_400, 2, "days"), (3600, 2, "h"), (60, 2, "min"))
_BASES = {
    "none": "No audits",
    "reviewers": "Reviewers",
    "judge": "Judge alone, model-labelled",
    "corrected_judge": "Judge, model-labelled and corrected",
    "declared_random": "Ratings declared random",
}


def _signed(text: str) -> str:
    """With a true minus sign, and none on a figure that rounds to zero."""
    return text.replace("-", MINUS if any(digit in text for digit in "123456789") else "")


def compact(number: float | None) -> str:
    """A count: exact while that is easy to read, then to three figures."""
    if number is None:
        return MISSING
    if abs(number) < 100_000:
        return count(number)
    rounded = float(f"{number:.3g}")
    unit, letter = next(large for large in _LARGE if abs(rounded) >= large[0])
    return _signed(f"{rounded / unit:g}{letter}")


def count(number: float | None) -> str:
    return MISSING if number is None else _signed(f"{number:,.0f}")


def usd(amount: float | None) -> str:
    """Cents for everyday sums, and two figures for the fractions of a cent that one request costs."""
    if amount is None:
        return MISSING
    size = abs(amount)
    if size < DUST:
        return "$0"
    if size >= 999_999.5:
        digits = compact(size)
    elif size >= 999.995:
        digits = count(size)
    else:
        digits = f"{size:.{max(2, 1 - floor(log10(float(f'{size:.2g}'))))}f}"
    return f"{MINUS * (amount < 0)}${digits}"


def percent(share: float | None, digits: int = 1) -> str:
    """Nearly all is not all, and hardly any is not none."""
    if share is None or isnan(share):
        return MISSING
    least = 10 ** -(digits + 2)
    if DUST < share < least / 2:
        return f"<{least:.{digits}%}"
    if DUST < 1 - share <= least / 2:
        return f">{1 - least:.{digits}%}"
    return _signed(f"{share:,.{digits}%}")


def target(share: float | None) -> str:
    """A chosen share, without the zeros that nobody typed."""
    return MISSING if share is None else f"{round(share * 100, 2):g}%"


def points(gap: float | None) -> str:
    """A difference of two shares, in percentage points. It keeps its sign however small it is."""
    return MISSING if gap is None else f"{MINUS if gap < 0 else '+'}{abs(gap) * 100:.1f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    for length, least, unit in _PERIODS:
        if seconds >= least * length:
            return f"{seconds / length:,.0f} {unit}"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{round(seconds, 1 if seconds < 10 else 0):g} s"


def interval(assessment: Assessment) -> str:
    return MISSING if assessment.low is None else f"{percent(assessment.low)[:-1]}–{percent(assessment.high)}"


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
