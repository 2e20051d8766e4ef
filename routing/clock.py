"""One clock for every process: the database's, so that machines which disagree still order events alike."""

import time
from datetime import UTC, datetime

from django.db import connection

# A smaller difference is round-trip noise, and following it would make the clock run backwards.
TOLERANCE_S = 0.1

_offset_s = 0.0


def now() -> datetime:
    return datetime.fromtimestamp(time.time() + _offset_s, UTC)


def move_clock(to: datetime) -> None:
    """For a simulated past. It moves this process's clock alone."""
    global _offset_s
    _offset_s = to.timestamp() - time.time()


def follow_database() -> None:
    global _offset_s
    if connection.vendor == "sqlite":
        return
    with connection.cursor() as cursor:
        sent = time.time()
        cursor.execute("SELECT clock_timestamp()")
        theirs = cursor.fetchone()[0].timestamp()
    round_trip = time.time() - sent
    measured = theirs - (sent + round_trip / 2)
    if abs(measured - _offset_s) > TOLERANCE_S + round_trip:
        _offset_s = measured
