"""How a word of feedback is recorded, and which of several counts."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any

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


def times_in_order(words: int) -> Iterator[datetime]:
    """A microsecond apart, so that of two words in one batch the later one counts."""
    now = clock.now()
    return (now + timedelta(microseconds=tick) for tick in range(-words, 0))


def latest_words(feedback: Iterable[Feedback]) -> dict[str, bool | None]:
    """By source: what it last said about one decision. None if it took that back."""
    return {word.source: word.satisfied for word in _in_order(feedback)}


def feedback_of(decision: Decision) -> list[Feedback]:
    """Oldest first."""
    return _in_order(decision.feedback.select_related("key", "reviewer"))


def _in_order(feedback: Iterable[Feedback]) -> list[Feedback]:
    return sorted(feedback, key=lambda word: (word.received_at, word.id))
