"""How the ends of a period are read, the same on every page and in the API."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from django.utils.dateparse import parse_date, parse_datetime

YEARS = range(2000, 2200)
_SPACED_OFFSET = re.compile(r"(?<=:\d\d) (?=\d\d:?\d\d$)")  # A plus sign that an address turned into a space.


def check_year(moment: date) -> None:
    if moment.year not in YEARS:
        raise ValueError(f"The year must be from {YEARS[0]} to {YEARS[-1]}.")


def start_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def end_of(day: date, zone: tzinfo) -> datetime:
    return start_of(day + timedelta(days=1), zone)


def read_moment(text: str, zone: tzinfo, *, is_end: bool) -> datetime:
    """In `zone`, unless it names its offset. A date alone is that whole day. Raises ValueError.

    Of a time that the clocks show twice, it is the first.
    """
    try:
        found = parse_date(text) or parse_datetime(_SPACED_OFFSET.sub("+", text))
    except ValueError:
        found = None
    if found is None:
        raise ValueError("Enter a valid date or time, such as 2026-03-01 or 2026-03-01T09:00-05:00.")
    check_year(found)
    if isinstance(found, datetime):
        return found.replace(tzinfo=found.tzinfo or zone).astimezone(UTC)
    return end_of(found, zone) if is_end else start_of(found, zone)
