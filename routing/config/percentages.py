"""Shares as people type them. The configuration file, the admin and the command line all read them here."""

import re
from decimal import Decimal

MAX_DROP = 0.5

_SHARE = re.compile(
    r"(?P<number>\d+(?:[.,]\d*)?(?:e[-+]?\d{1,2})?|[.,]\d+)\s*(?P<percent>%?)", re.ASCII | re.IGNORECASE
)


def parse_share(value: object) -> float:
    """A share from 0 to 1, written as a fraction or as a percentage.

    >>> parse_share(0.75), parse_share("75%"), parse_share("0,5 %")
    (0.75, 0.75, 0.005)
    """
    number, is_percent = _read(value)
    if number > 100:
        raise ValueError(f"{value} is over 100%")
    if is_percent:
        return float(number / 100)
    # A TOML 1 is a whole; a 1 typed into a box that showed "5%" may not be.
    if number > 1 or (isinstance(value, str) and value.strip() == "1"):
        meant = "100%" if number == 1 else f"{number / 100:f}"
        raise ValueError(f'{number} could be a fraction or a percentage; write "{number}%" or {meant}')
    return float(number)


def parse_target(value: object) -> float:
    """A satisfaction target: a share above 0 and under 1."""
    number, is_percent = _read(value)
    if is_percent and 0 < number <= 1:
        raise ValueError(
            f'"{number}%" is at most one answer in a hundred, and could be meant as the fraction {number}; '
            'write a fraction such as 0.75 or a percentage such as "75%"'
        )
    target = parse_share(value)
    if not 0 < target < 1:
        raise ValueError(f"a target must be above 0% and under 100%, not {format_share(target)}")
    return target


def parse_drop(value: object) -> float:
    """How many points of satisfaction may be given up: from none to 50."""
    drop = parse_share(value)
    if drop > MAX_DROP:
        raise ValueError(f'{format_share(drop)} is over {format_share(MAX_DROP)}; for two points write "2%" or 0.02')
    return drop


def format_share(share: float) -> str:
    """The percentage that reads back as the same share.

    >>> format_share(0.07), format_share(0.8125), format_share(1.0)
    ('7%', '81.25%', '100%')
    """
    return f"{(Decimal(repr(float(share))) * 100).normalize():f}%"


def format_drop(drop: float) -> str:
    """
    >>> format_drop(0.02), format_drop(0.01)
    ('2 points', '1 point')
    """
    points = format_share(drop)[:-1]
    return f"{points} point{'s' * (points != '1')}"


def format_promise(target: float | None, max_drop: float | None) -> str:
    """A task has one of the two."""
    return format_share(target) if target else f"at most {format_drop(max_drop or 0)} under the safe model"


def _read(value: object) -> tuple[Decimal, bool]:
    found = _SHARE.fullmatch(" ".join(str(value).split()))
    if found is None:
        raise ValueError(f'{value!r} is not a share; write a fraction such as 0.75 or a percentage such as "75%"')
    return Decimal(found["number"].replace(",", ".")), bool(found["percent"])
