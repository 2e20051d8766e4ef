"""How feedback is recorded, and which of several entries counts."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from feedback.models import Feedback, Signal, Source
from routing import clock
from routing.ids import new_id
from routing.models import Decision

SATISFIED = {Signal.THUMBS_UP: True, Signal.THUMBS_DOWN: False, Signal.REGENERATE: False, Signal.TICKET: False}


def new_feedback(
    signal: Signal, *, at: datetime, source: Source = Source.USER, satisfied: bool | None = None, **about: Any
) -> Feedback:
    """A record for the log. `about` names the decision or reference, and the key or reviewer."""
    satisfied = SATISFIED.get(signal, satisfied)
    return Feedback(
        id=new_id(at), received_at=at, signal=signal.value, source=source.value, satisfied=satisfied, **about
    )


def times_in_order(count: int) -> Iterator[datetime]:
    """A microsecond apart, so that of two items in one batch the later one counts."""
    now = clock.now()
    return (now + timedelta(microseconds=tick) for tick in range(-count, 0))


def latest_by_source(feedback: Iterable[Feedback]) -> dict[str, Feedback]:
    """Of the feedback on one answer, the entry that counts for each source. It may be a withdrawal.

    A reviewer takes back only their own verdicts, so a colleague's then counts again.
    """
    standing: list[Feedback] = []
    for entry in _in_order(feedback):
        if entry.signal == Signal.WITHDRAWN and entry.reviewer_id:
            standing = [entry, *(each for each in standing if each.reviewer_id != entry.reviewer_id)]
        else:
            standing.append(entry)
    return {entry.source: entry for entry in standing}


def feedback_by_decision(feedback: Iterable[Feedback]) -> dict[UUID | None, list[Feedback]]:
    grouped: dict[UUID | None, list[Feedback]] = {}
    for entry in feedback:
        grouped.setdefault(entry.decision_id, []).append(entry)
    return grouped


def feedback_of(decision: Decision) -> list[Feedback]:
    """Oldest first."""
    return _in_order(decision.feedback.select_related("key", "reviewer"))


def _in_order(feedback: Iterable[Feedback]) -> list[Feedback]:
    return sorted(feedback, key=lambda entry: (entry.received_at, entry.id))
