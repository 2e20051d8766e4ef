from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import batched
from uuid import UUID

from django.db import models, transaction

from routing import clock
from routing.ids import new_id, tag_of
from routing.log import bulk
from routing.log.erasure import TEXTS, erased_among
from routing.models import Binding, CallError, Decision, Outcome, ResponseText, Unlogged, Unsettled
from routing.models.unsettled import NO_TASK

# Of two with one key, the later by this field stands: a spool may deliver the earlier one last.
REPLACED_BY_LATER: dict[type[models.Model], str] = {
    Binding: "used_at",
    CallError: "at",
    Outcome: "reported_at",
    ResponseText: "created_at",
    Unlogged: "last_at",
}
IDS_PER_MARK = 1000


def write_records(records: Sequence[models.Model], *, now: datetime | None = None) -> None:
    """Commit records and mark their decisions for settling. Writing the same records again changes nothing."""
    by_model: dict[type[models.Model], list[models.Model]] = defaultdict(list)
    for record in records:
        by_model[type(record)].append(record)
    news = (subject for record in records if (subject := getattr(record, "to_settle", None)))
    with transaction.atomic():
        bulk.insert(by_model.pop(Decision, ()))
        texts = [text.pk for model in TEXTS for text in by_model.get(model, ())]
        if texts and (erased := erased_among(texts)):  # As when a stream ends after its user's erasure.
            by_model |= {model: [text for text in by_model[model] if text.pk not in erased] for model in TEXTS}
        for model, group in by_model.items():
            bulk.insert(group, replace=model in REPLACED_BY_LATER, newest_by=REPLACED_BY_LATER.get(model))
        bulk.insert(unsettled_marks(news, due_at=now or clock.now()))


def unsettled_marks(subjects: Iterable[UUID | str], *, due_at: datetime) -> list[Unsettled]:
    """`subjects` are decisions' ids, and references that feedback named."""
    by_task = defaultdict(list)
    for subject in dict.fromkeys(subjects):
        by_task[tag_of(subject).task_id if isinstance(subject, UUID) else NO_TASK].append(subject)
    return [
        Unsettled(
            id=new_id(due_at),
            task_id=task_id,
            due_at=due_at,
            decisions=[subject.hex for subject in chunk if isinstance(subject, UUID)],
            references=[subject for subject in chunk if isinstance(subject, str)],
        )
        for task_id, own in by_task.items()
        for chunk in batched(own, IDS_PER_MARK)
    ]
