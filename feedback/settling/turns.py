"""A tool loop is one turn: its steps add to its cost, and its last reply is its answer.

A reply that the application rejected counts as a step does.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from uuid import UUID

from routing.log.bulk import among
from routing.models import Decision


class Member(NamedTuple):
    id: UUID
    turn: UUID | None
    continues: UUID | None
    input_tokens: int
    reason: str
    passed_over: list[int] | None
    packed_candidates: bytes


class Turns:
    """The tool loops that some decisions belong to."""

    def __init__(self, turn_ids: Collection[UUID]) -> None:
        later = _members(turn__in=among(turn_ids))
        firsts = _members(pk__in=among({member.turn for member in later if member.turn})) if later else []
        self._members = {member.id: member for member in (*firsts, *later)}
        self.steps = {member.continues for member in later if member.continues}
        self.rejected = {member.continues for member in later if member.passed_over is not None}  # They are steps too.

    def changed_with(self, decision_ids: Collection[UUID]) -> set[UUID]:
        """The decisions that count otherwise when these have news: the steps before them, and their turns' answers."""
        before = {member.continues for each in decision_ids if (member := self._members.get(each)) and member.continues}
        return (before | (self._members.keys() - self.steps)) - set(decision_ids)

    def steps_before(self, decision_id: UUID) -> Sequence[Member]:
        """Of an answer, newest first. A step has none of its own."""
        steps: list[Member] = []
        member = None if decision_id in self.steps else self._members.get(decision_id)
        while member and member.continues and (member := self._members.get(member.continues)):
            steps.append(member)
        return steps


def _members(**match: object) -> list[Member]:
    return list(map(Member._make, Decision.objects.filter(**match).values_list(*Member._fields)))
