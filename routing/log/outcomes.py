from collections.abc import Sequence

from django.db import models

from routing.ids import tag_of
from routing.models import LanguageModel, Outcome, ResponseText, Task
from routing.prompts.cutting import storable


def outcome_records(
    outcome: Outcome,
    task: Task,
    served_by: LanguageModel | None,
    response: str | None,
    drafts: Sequence[tuple[int, str]] = (),
) -> list[models.Model]:
    """Price an outcome at today's prices, and keep its response if the task's text policy says so."""
    if served_by is not None:
        outcome.cost_usd = served_by.usd(outcome.tokens, outcome.cache_write_lifetimes)
    if response is None or not task.stores_text(audited=tag_of(outcome.pk).audit):
        return [outcome]
    text = ResponseText(
        decision_id=outcome.pk, task_id=task.pk, created_at=outcome.reported_at, text=storable(response)
    )
    text.drafts = [(model_id, storable(draft)) for model_id, draft in drafts] or None
    return [outcome, text]
