"""Evaluations that the console starts, and the job that runs them."""

import json
import logging
import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import DatabaseError, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet

from feedback.examples.evaluation import DEFAULT_MAX_TOKENS, Evaluation
from feedback.examples.prompts import Prompt
from feedback.examples.running import run
from feedback.models import PaidReply, PromptUpload
from routing import clock
from routing.config.input_files import InputError
from routing.log.database_threads import StoreUnavailable
from routing.models import Task
from routing.prompts.cutting import storable

logger = logging.getLogger(__name__)

JOB = "evaluate"
LEASE = timedelta(seconds=30)
DELETED_AT_ONCE = 1000
State = PromptUpload.State
UNDER_WAY = Q(state__in=[State.RUNNING, State.STOPPING])


def propose(task: Task, file_name: str, prompts: Sequence[Prompt]) -> None:
    """Keeps the prompts in place of the task's earlier ones, and spends nothing. Raises InputError."""
    Evaluation(task, prompts)  # A task without a judge is better told so now.
    with transaction.atomic():
        Task.objects.select_for_update(no_key=True).get(pk=task.pk)  # Orders two uploads.
        PromptUpload.objects.filter(task=task).exclude(UNDER_WAY).delete()
        if PromptUpload.objects.filter(task=task).exists():
            raise InputError("An evaluation of this task is under way. Wait for it, or stop it.")
        PromptUpload.objects.create(
            task=task,
            file_name=file_name,
            prompts=json.dumps([prompt.messages for prompt in prompts]),
            created_at=clock.now(),
            max_tokens=DEFAULT_MAX_TOKENS,
        )


def evaluation_of(upload: PromptUpload) -> Evaluation:
    return Evaluation(upload.task, [Prompt(messages) for messages in json.loads(upload.prompts)], upload.max_tokens)


def start(upload: PromptUpload, *, cap_usd: float, max_tokens: int) -> None:
    """Raises InputError if the cap is too low."""
    upload.max_tokens = max_tokens
    evaluation = evaluation_of(upload)
    evaluation.quote().check_cap(cap_usd)
    # A second click finds it running, and must not give it a second budget.
    PromptUpload.objects.filter(pk=upload.pk, state=State.READY).update(
        state=State.RUNNING,
        cap_usd=cap_usd,
        max_tokens=max_tokens,
        spent_usd=0,
        replies=evaluation.size,
        replies_done=evaluation.count_scored(),
        notes="",
    )


def stop(upload: PromptUpload) -> None:
    PromptUpload.objects.filter(pk=upload.pk, state=State.RUNNING).update(state=State.STOPPING)
    _unattended().filter(pk=upload.pk).update(state=State.READY, turn=F("turn") + 1)


def discard(upload: PromptUpload) -> None:
    PromptUpload.objects.filter(pk=upload.pk).exclude(UNDER_WAY).delete()


def delete_expired() -> None:
    """Uploaded prompts and paid replies are text, and are kept no longer than the task's other text."""
    with_text = Q(
        *(Exists(model.objects.filter(task=OuterRef("pk"))) for model in (PaidReply, PromptUpload)), _connector=Q.OR
    )
    for task in Task.objects.filter(with_text):
        expired = Q(task=task, created_at__lt=clock.now() - timedelta(days=task.text_days))
        for rows in (PaidReply.objects.filter(expired), PromptUpload.objects.filter(expired).exclude(UNDER_WAY)):
            if ids := list(rows.values_list("pk", flat=True)[:DELETED_AT_ONCE]):
                rows.filter(pk__in=ids).delete()


def has_work() -> bool:
    return _unattended().exists()


def run_next(shutting_down: threading.Event) -> None:
    """Runs one evaluation to its end. If this worker stops or dies first, the next carries on under the same cap."""
    if (upload := _unattended().select_related("task").order_by("created_at").first()) is None:
        return
    # Two workers may have found it. Only the one that moves its turn on may spend.
    taken = {"turn": upload.turn + 1, "leased_until": clock.now() + LEASE}
    if not _unattended().filter(pk=upload.pk, turn=upload.turn).update(**taken):
        return
    ours = PromptUpload.objects.filter(pk=upload.pk, turn=upload.turn + 1)
    try:
        ending = _run(upload, ours, shutting_down)
    except DatabaseError, StoreUnavailable:
        raise
    except Exception as error:  # Trying it again by itself could spend more on the same fault.
        if not isinstance(error, InputError):
            logger.exception("The evaluation of task %s failed", upload.task)
        ending = {"state": State.READY, "notes": storable(str(error))}
    ours.update(leased_until=None, **ending)


def _unattended() -> QuerySet[PromptUpload]:
    return PromptUpload.objects.filter(UNDER_WAY, Q(leased_until=None) | Q(leased_until__lt=clock.now()))


def _run(upload: PromptUpload, ours: QuerySet[PromptUpload], shutting_down: threading.Event) -> dict[str, Any]:
    """Returns what to store of its ending."""

    def watch(done: int, spent_usd: float) -> bool:
        ours.update(replies_done=done, spent_usd=spent_usd, leased_until=clock.now() + LEASE)
        return ours.filter(state=State.RUNNING).exists() and not shutting_down.is_set()

    evaluation = evaluation_of(upload)
    ending = run(evaluation, watch, cap_usd=upload.cap_usd, spent_usd=upload.spent_usd)
    if ending.interrupted and shutting_down.is_set():
        return {"spent_usd": ending.spent_usd}
    notes = [*ending.notes, *([] if ending.interrupted else evaluation.store_examples())]
    stored = {"state": State.READY, "spent_usd": ending.spent_usd, "notes": storable("\n".join(notes))}
    all_scored = not ending.interrupted and evaluation.count_scored() == evaluation.size
    return stored | {"state": State.DONE, "prompts": ""} if all_scored else stored
