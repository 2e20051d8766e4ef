"""Version 7 UUIDs: ordered by time, so that inserts touch only the end of an index.

A decision's id also names its task and whether it was drawn for audit. That lets a web process check a key's
reach and a task's text policy without reading the database.
"""

import os
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

LOTS = 2**31
NEW_TASKS = 8

_TIME_SHIFT = 80
_LAST_MS = 2**47
_TAG_BITS = 24
_TAG_MASK = (1 << _TAG_BITS) - 1
_VERSION_AND_VARIANT = 0x7 << 76 | 0x2 << 62
_RANDOM_MASK = (1 << 76) - 1 & ~(0x3 << 62) & ~_TAG_MASK


class DecisionTag(NamedTuple):
    task_id: int
    audit: bool


def first_id_at(at: datetime) -> UUID:
    """Sorts before every id made from `at` on: a range of ids is a range of time."""
    return UUID(int=max(int(at.timestamp() * 1000), 0) << _TIME_SHIFT)


def time_of(made: UUID) -> datetime:
    """To the millisecond. An id that was made elsewhere may hold any time, so it is kept to what a datetime can."""
    return datetime.fromtimestamp(min(made.int >> _TIME_SHIFT, _LAST_MS) / 1000, UTC)


def new_id(at: datetime, tag: int = 0) -> UUID:
    noise = int.from_bytes(os.urandom(10)) & _RANDOM_MASK
    return UUID(int=int(at.timestamp() * 1000) << _TIME_SHIFT | _VERSION_AND_VARIANT | noise | tag)


def new_decision_id(at: datetime, task_id: int, *, audit: bool) -> UUID:
    return new_id(at, task_id << 1 | audit)


def tag_of(decision_id: UUID) -> DecisionTag:
    tag = decision_id.int & _TAG_MASK
    return DecisionTag(tag >> 1, bool(tag & 1))


def lot_of(decision_id: UUID) -> int:
    """A number under `LOTS`, from the id's random bits."""
    return (decision_id.int >> _TAG_BITS) % LOTS


def parse_id(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None


def parse_decision_id(text: str, *, last_task_id: int) -> UUID | None:
    """None for what the router cannot have made, such as an application's own UUID.

    A task may be a moment too new for this process to know, so ids a little past the last known one pass.
    """
    found = parse_id(text)
    ours = found is not None and found.version == 7 and 0 < tag_of(found).task_id <= last_task_id + NEW_TASKS
    return found if ours else None
