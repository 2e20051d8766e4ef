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
from feedback.leases import current_turn, take_turn
from feedback.models import Feedback, Progress, Signal
from feedback.rollups.buckets import decisions_kept_from
from feedback.settling.facts import Facts, facts_of
from feedback.settling.judge_queue import queued_for_judge
from feedback.settling.restating import Restatement, restate
from feedback.settling.rolling_up import updated_key_spend, updated_rollups
from feedback.settling.turns import Turns
from feedback.settling.user_cap import cap_raters
from routing import clock
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Unsettled

JOB = "settle"
BATCH = 2000  # Decisions a transaction: on SQLite, requests wait for it to end.


def settle(*, now: datetime | None = None, budget_s: float = inf) -> int:
    """Work through all that is due, or as much as fits the budget. Returns the number of batches."""
    deadline, until, batches = time.monotonic() + budget_s, now or clock.now(), 0
    while time.monotonic() < deadline and _settle_batch(until):
        batches += 1
    return batches


def _due(now: datetime) -> tuple[list[UUID], set[UUID], set[str]]:
    marks, decision_ids, references = [], set[UUID](), set[str]()
    due = Unsettled.objects.filter(due_at__lte=now).order_by("due_at").values_list("id", "decisions", "references")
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


def _settle_batch(now: datetime) -> bool:
    turn = current_turn(JOB)
    marks, decision_ids, references = _due(now)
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
    references.update(facts.reference for facts in newcomers if facts.reference)
    found = joined_by_reference(references) + _regenerate_complaints(newcomers)
    later = _later_marks(changes, now) + unsettled_marks([UUID(str(f.decision_id)) for f in found], due_at=now)
    rollups, key_spend = updated_rollups(changes, now), updated_key_spend(changes)
    judge_calls = queued_for_judge(changes, now)
    for task in progress.values():
        task.revision += 1
    with transaction.atomic():
        # Celery can redeliver, and two workers can get here with the same marks. Only the first may commit.
        if take_turn(JOB, turn):
            Unsettled.objects.filter(pk__in=bulk.among(marks)).delete()
            for records in ([change.new for change in changes], rollups, key_spend, found, [*progress.values()], later):
                bulk.insert(records, replace=True)
            bulk.insert(judge_calls)
    return True
