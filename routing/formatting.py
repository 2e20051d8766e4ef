"""Figures as people read them. A missing one is a dash, never a zero."""

from math import floor, isnan, log10

MISSING = "–"
MINUS = "−"
DUST = 1e-10  # Sums that were added and taken away again leave this much.
_LARGE = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_PERIODS = ((86_400, 2, "days"), (3600, 2, "h"), (60, 2, "min"))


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
