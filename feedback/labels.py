"""How a word of feedback is recorded, and which of several counts."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from feedback.models import Feedback, Signal, Source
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


def latest_words(feedback: Iterable[Feedback]) -> dict[str, bool | None]:
    """By source: what it last said about one decision. None if it took that back."""
    return {word.source: word.satisfied for word in _in_order(feedback)}


def feedback_of(decision: Decision) -> list[Feedback]:
    """Oldest first."""
    return _in_order(decision.feedback.select_related("key", "reviewer"))


def _in_order(feedback: Iterable[Feedback]) -> list[Feedback]:
    return sorted(feedback, key=lambda word: (word.received_at, word.id))
