"""Counts each decision in the rollups exactly once, and restates it when its outcome or feedback changes."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil, inf
from uuid import UUID

from django.db import transaction

from feedback.intake.record import new_feedback
from feedback.intake.references import joined_by_reference
from feedback.leases import (
    JUDGE,
    LEARN,
    SETTLE,
    TRIALS,
    WATCH,
    settling_turn,
    take_settling_turn,
    unsettled_tasks,
    wake,
)
from feedback.models import Feedback, Progress, Signal
from feedback.rollups.buckets import decisions_kept_from
from feedback.settling.facts import Facts, facts_of
from feedback.settling.judge_queue import queued_for_judge
from feedback.settling.key_spend import add_key_spend
from feedback.settling.restating import Restatement, restate
from feedback.settling.rolling_up import updated_rollups
from feedback.settling.tags import taggings_of
from feedback.settling.turns import Turns
from feedback.settling.user_cap import cap_raters
from routing import clock
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Task, Unsettled

JOB = SETTLE
BATCH = 2000  # Decisions a transaction: on SQLite, requests wait for it to end.


def settle(*, now: datetime | None = None) -> None:
    """Work through all that is due, for every task."""
    until = now or clock.now()
    while task_ids := unsettled_tasks(until):
        for task_id in sorted(task_ids):
            settle_task(task_id, now=until)


def settle_task(task_id: int, *, now: datetime | None = None, budget_s: float = inf) -> datetime | None:
    """Returns when to go on, if the budget ran out. Under NO_TASK, feedback gets its decision by reference."""
    deadline, until = time.monotonic() + budget_s, now or clock.now()
    while _settle_batch(task_id, until):
        if time.monotonic() > deadline:
            return until
    return None


def _due(task_id: int, now: datetime) -> tuple[list[UUID], set[UUID], set[str]]:
    marks, decision_ids, references = [], set[UUID](), set[str]()
    waiting = Unsettled.objects.filter(task_id=task_id, due_at__lte=now)
    due = waiting.order_by("due_at").values_list("id", "decisions", "references")
    # Marks hold from one id to a thousand. Reading a few first keeps a backlog of large ones from being read whole.
    rows = list(due[:8])
    if len(rows) == 8 and (size := sum(len(ids) + len(names) for _, ids, names in rows)) < BATCH:
        rows = list(due[: 8 * BATCH // max(size, 8) + 1])
    for mark, ids, names in rows:
        marks.append(mark)
        decision_ids.update(map(UUID, ids))
        references.update(names)
        if len(decision_ids) + len(references) >= BATCH:
            break
    return marks, decision_ids, references


def _later_marks(changes: Sequence[Restatement], now: datetime) -> list[Unsettled]:
    """Brings each decision back when its feedback wait ends, and when its audit is no longer held."""
    by_second = defaultdict(list)
    for change in changes:
        for at in (None if change.old else change.facts.silent_at, change.held_until):
            if at and at > now:
                by_second[ceil(at.timestamp())].append(change.facts.id)
    return [
        mark for at, ids in by_second.items() for mark in unsettled_marks(ids, due_at=datetime.fromtimestamp(at, UTC))
    ]


def _regenerate_complaints(newcomers: Sequence[Facts]) -> list[Feedback]:
    return [
        new_feedback(Signal.REGENERATE, at=facts.created_at, decision_id=facts.regenerates, key_id=facts.key_id)
        for facts in newcomers
        if facts.regenerates
    ]


def _awaited_references(newcomers: Sequence[Facts]) -> list[str]:
    """Tasks can share a reference, so these go to the one job that joins feedback for all of them."""
    references = {facts.reference for facts in newcomers if facts.reference}
    waiting = Feedback.objects.filter(reference__in=references, decision=None)
    return [str(reference) for reference in waiting.values_list("reference", flat=True)]


def _jobs_with_news(task_id: int, changes: Sequence[Restatement]) -> list[str]:
    audits = [change.new for change in changes if change.new.audit]
    to_judge = bool(audits) and Task.objects.filter(pk=task_id, judge_model__isnull=False).exists()
    to_try = any(audit.judge is not None for audit in audits)
    return [LEARN, WATCH] + [JUDGE] * to_judge + [TRIALS] * to_try


def _settle_batch(task_id: int, now: datetime) -> bool:
    turn = settling_turn(task_id)
    marks, decision_ids, references = _due(task_id, now)
    if not marks:
        return False
    kept_from = decisions_kept_from(now)  # Retention may be deleting older ones, and their rollups are final.
    marked = facts_of(decision_ids)
    turns = Turns({facts.turn or facts.id for facts in marked})
    if others := turns.changed_with(decision_ids):
        marked = sorted([*marked, *facts_of(others)], key=lambda facts: facts.created_at)
    decisions = [facts for facts in marked if facts.created_at >= kept_from]
    task_ids = {facts.task_id for facts in decisions}
    progress = {pk: Progress(task_id=pk) for pk in task_ids} | Progress.objects.in_bulk(task_ids)
    changes = restate(decisions, turns, progress, now)
    cap_raters(changes)
    newcomers = [change.facts for change in changes if change.old is None]
    found = joined_by_reference(references) + _regenerate_complaints(newcomers)
    news: list[UUID | str] = [*(UUID(str(each.decision_id)) for each in found), *_awaited_references(newcomers)]
    later = _later_marks(changes, now) + unsettled_marks(news, due_at=now)
    rollups, judge_calls = updated_rollups(changes, now), queued_for_judge(changes, now)
    jobs, taggings = _jobs_with_news(task_id, changes), taggings_of(newcomers)
    for task in progress.values():
        task.revision += 1
    replaced = [change.new for change in changes], rollups, found, [*progress.values()], later
    inserts = [bulk.insert_of(each, replace=True) for each in replaced]
    inserts += bulk.insert_of(judge_calls), bulk.insert_of(taggings)
    with transaction.atomic():
        # Celery can redeliver, and two workers can get here with the same marks. Only the first may commit.
        if take_settling_turn(task_id, turn):
            Unsettled.objects.filter(pk__in=bulk.among(marks)).delete()
            for insert in inserts:
                insert.run()
            wake(jobs, task_ids)
            add_key_spend(changes)  # Last, since other tasks wait for these rows until the commit.
    return True
