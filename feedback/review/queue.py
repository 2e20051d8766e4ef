"""The review queue: a task's audits that no person has answered, in an order that owes nothing to their content."""

from dataclasses import dataclass
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q

from feedback.intake.record import feedback_by_decision, latest_by_source, new_feedback
from feedback.models import Feedback, Settlement, Signal, Source
from feedback.models.settlement import UNREVIEWED
from feedback.rollups.read import window_start
from routing import clock
from routing.log.records import write_records
from routing.models import PromptText, ResponseText, Task

EVERY_AUDIT = Q()
SAMPLE_SIZES = (60, 2000)  # The second is tried only if no audit of the first has its text.


@dataclass(frozen=True)
class Queue:
    """A random sample of the unanswered audits in the SLA window."""

    sampled: int
    complete: bool  # The sample is all of them.
    with_prompt: int
    ready: list[UUID]  # Those whose prompt and response are both stored, in the queue's order.


def queue_of(task: Task, after_lot: int, among: Q = EVERY_AUDIT, *, reopened: UUID | None = None) -> Queue:
    """The queue is a ring, ordered by lot. Reviewers who enter it at different places stay out of each other's way.

    An audit whose verdict was just taken back goes first as `reopened`, without waiting to be settled again.
    """
    since = window_start(task.window_days, clock.now())
    waiting = Settlement.objects.filter(UNREVIEWED, among, held=False, task=task, created_at__gte=since)
    waiting = waiting.order_by("lot")
    for size in SAMPLE_SIZES:
        ids = list(waiting.filter(lot__gt=after_lot).values_list("pk", flat=True)[:size])
        ids += waiting.filter(lot__lte=after_lot).values_list("pk", flat=True)[: size - len(ids)]
        complete = len(ids) < size
        ids = list(dict.fromkeys([reopened, *ids])) if reopened else ids
        answered = current_verdicts(ids)  # A verdict takes a second to be settled.
        ids = [each for each in ids if each not in answered]
        prompts = set(PromptText.objects.filter(pk__in=ids).values_list("pk", flat=True))
        both = set(ResponseText.objects.filter(pk__in=prompts).values_list("pk", flat=True))
        if both or complete:
            break
    return Queue(len(ids), complete, len(prompts), [each for each in ids if each in both])


def current_verdicts(decision_ids: list[UUID]) -> dict[UUID | None, Feedback]:
    """By decision, the reviewers' latest verdict, unless it was taken back."""
    given = feedback_by_decision(Feedback.objects.filter(decision__in=decision_ids, source=Source.REVIEWER))
    latest = {decision_id: latest_by_source(entries)[Source.REVIEWER] for decision_id, entries in given.items()}
    return {decision_id: entry for decision_id, entry in latest.items() if entry.satisfied is not None}


def give_verdict(decision_id: UUID, reviewer: User, satisfied: bool | None) -> None:
    """None takes the verdict back."""
    signal = Signal.WITHDRAWN if satisfied is None else Signal.AUDIT
    about = {"decision_id": decision_id, "reviewer_id": reviewer.pk}
    write_records([new_feedback(signal, at=clock.now(), source=Source.REVIEWER, satisfied=satisfied, **about)])
