"""The application's own check: it rejects a reply before any user has seen it, and asks again."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from routing.decide.choose import Ask
from routing.http.errors import Refusal
from routing.ids import parse_id, tag_of
from routing.models import Decision
from routing.process.runtime import Runtime


class Rejected(NamedTuple):
    id: UUID
    turn: UUID | None = None
    routed: bool | None = None
    model_ids: Sequence[int] = ()  # All that have had the request, the first whose reply was rejected first.

    def steer(self, ask: Ask) -> None:
        """Asking again is no regenerate, and joins the rejected request's turn."""
        ask.continues, ask.turn, ask.passed_over = self.id, self.turn or self.id, list(self.model_ids)
        ask.regenerates = ask.outdoes = None
        ask.routed = ask.routed if self.routed is None else self.routed


def _look_up(ids: Sequence[UUID]) -> dict[UUID, Rejected]:
    found = {}
    for decision in Decision.objects.filter(pk__in=ids).select_related("outcome"):
        outcome = getattr(decision, "outcome", None)
        reading = outcome and outcome.reading
        drafters = [each.model_id for each in (reading.lead, reading.partner) if each.model_id] if reading else []
        had_it = [*(decision.passed_over or ()), (outcome and outcome.model_id) or decision.model_id, *drafters]
        found[decision.pk] = Rejected(decision.pk, decision.turn, decision.routed, list(dict.fromkeys(had_it)))
    return found


async def rejected_by_id(runtime: Runtime, named: Sequence[str | None]) -> dict[str, Rejected]:
    """Of the ids that requests give as `replaces`."""
    ids = {name: decision_id for name in named if name and (decision_id := parse_id(name))}
    found = await runtime.look_up(_look_up, list(ids.values()), Rejected)
    return {name: found[each] for name, each in ids.items() if each in found}


def rejected_in(known: dict[str, Rejected], name: str | None, task_id: int, param: str) -> Rejected | None:
    """Raises Refusal."""
    if name is not None and (name not in known or tag_of(known[name].id).task_id != task_id):
        raise Refusal(404, "unknown_decision", f"{param}: this task has no decision with that id.", param=param)
    return known.get(name or "")
