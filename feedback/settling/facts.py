from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from routing.log.bulk import among
from routing.models import Decision


class Facts(NamedTuple):
    """What settling reads of a decision."""

    id: UUID
    created_at: datetime
    silent_at: datetime
    task_id: int
    key_id: int | None
    reference: str | None
    conversation: str | None
    user: str | None
    tags: dict[str, str] | None
    regenerates: UUID | None
    continues: UUID | None
    turn: UUID | None
    input_tokens: int
    reason: str
    routed: bool
    probability: float
    audit: bool
    audit_probability: float
    packed_candidates: bytes
    difficulty: float
    expected_calls: float
    safe_model_id: int | None
    safe_cost_usd: float
    packed_safe_rates: bytes | None
    target: float
    target_error: float
    ratings_are_random: bool
    judge_revision: int
    complaint_rate: float
    praise_rate: float


def facts_of(decision_ids: Collection[UUID]) -> list[Facts]:
    """Oldest first. An id that no decision has is passed over: its decision brings a mark of its own if it comes."""
    rows = Decision.objects.filter(pk__in=among(decision_ids)).values_list(*Facts._fields)
    return sorted(map(Facts._make, rows), key=lambda facts: facts.created_at)
