import logging
import time
import traceback
from collections import Counter
from collections.abc import Hashable

QUIET_S = 60
KINDS_REMEMBERED = 1000


class OncePerMinute(logging.Filter):
    """A lasting fault, such as a full disk, fails many times a second. Logging each time would fill the disk too."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[Hashable, float] = {}
        self._left_out = Counter[Hashable]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        kind, now = _kind_of(record), time.monotonic()
        if now - self._logged_at.get(kind, now - QUIET_S) < QUIET_S:
            self._left_out[kind] += 1
            return False
        if len(self._logged_at) >= KINDS_REMEMBERED:
            self._logged_at, self._left_out = {}, Counter()
        self._logged_at[kind] = now
        if repeats := self._left_out.pop(kind, 0):
            record.msg, record.args = f"{record.getMessage()} (and {repeats:,} more like it since it was logged)", ()
        return True


def _kind_of(record: logging.LogRecord) -> Hashable:
    """A traceback's message often holds an id, so what counts is the error and the line that raised it."""
    if record.exc_info and (error := record.exc_info[1]):
        while error.__cause__:
            error = error.__cause__
        raised = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][-1:]
        return record.name, type(error), *raised
    return record.name, record.getMessage()
