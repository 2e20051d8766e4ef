"""Says which jobs are due, lets one worker at a time run each, and notes how the run went."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Self

from django.db import transaction
from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Least

from feedback.models.job import Lease
from routing import clock
from routing.log import bulk
from routing.models import Unsettled
from routing.models.unsettled import NO_TASK

# The jobs that are due for one task at a time.
SETTLE, LEARN, WATCH, JUDGE, TRIALS = "settle", "learn", "watch", "judge", "trials"
LEASE = timedelta(seconds=15)
RETRY_AFTER = timedelta(seconds=5)

Work = Callable[[], datetime | None]  # Returns when it is due again, if it knows.


def wake(names: Iterable[str], task_ids: Iterable[int] = (NO_TASK,)) -> None:
    """Make these jobs due now. One that is running runs again afterwards."""
    now, ids = clock.now(), sorted(task_ids)  # In one order, so that two callers cannot deadlock.
    earliest = "due_at = CASE WHEN old.due_at < excluded.due_at THEN old.due_at ELSE excluded.due_at END"
    bulk.insert([Lease(task_id=pk, name=name, due_at=now) for name in sorted(names) for pk in ids], merge=earliest)


def due(now: datetime) -> QuerySet[Lease]:
    return Lease.objects.filter(Q(due_at__lte=now) | Q(leased_until__lt=now))


@transaction.atomic
def take_all_due(name: str) -> list[int]:
    """For a job that serves all its due tasks in one run. It locks them in the order that `wake` does."""
    rows = Lease.objects.select_for_update().filter(name=name, due_at__lte=clock.now()).order_by("task_id")
    task_ids = list(rows.values_list("task_id", flat=True))
    Lease.objects.filter(name=name, task_id__in=task_ids).update(due_at=None)
    return task_ids


class Run:
    """The lease only saves effort. A run may outlast it, so its work must be right when it runs twice at once."""

    def __init__(self, row: QuerySet[Lease]) -> None:
        self._row, self._began = row, time.monotonic()

    @classmethod
    def begin(cls, name: str, task_id: int = NO_TASK, *, lease: timedelta = LEASE) -> Self | None:
        """None if another worker is at it."""
        clock.follow_database()
        row, now = Lease.objects.filter(name=name, task_id=task_id), clock.now()
        free = row.filter(Q(leased_until=None) | Q(leased_until__lt=now))
        taken = {"leased_until": now + lease, "started_at": now, "due_at": None}
        if free.update(**taken) or Lease.objects.get_or_create(name=name, task_id=task_id, defaults=taken)[1]:
            return cls(row.filter(started_at=now))
        return None

    def renew(self) -> None:
        self._row.update(leased_until=clock.now() + LEASE)

    def end(self, again_at: datetime | None = None) -> None:
        sooner = {"due_at": Least(Coalesce("due_at", Value(again_at)), Value(again_at))} if again_at else {}
        self._row.update(leased_until=None, duration_s=time.monotonic() - self._began, error="", **sooner)

    def fail(self, error: Exception) -> None:
        cause = f"{type(error).__name__}: {error}"[:1000]
        self._row.update(leased_until=clock.now() + RETRY_AFTER, duration_s=time.monotonic() - self._began, error=cause)

    def do(self, work: Work) -> datetime | None:
        try:
            again_at = work()
        except Exception as error:
            self.fail(error)
            raise
        self.end(again_at)
        return again_at


def settling_turn(task_id: int) -> int:
    return Lease.objects.get_or_create(name=SETTLE, task_id=task_id)[0].turn


def take_settling_turn(task_id: int, seen: int) -> bool:
    """Call first in a transaction. False if another worker has settled the task since `seen` was read."""
    return bool(Lease.objects.filter(name=SETTLE, task_id=task_id, turn=seen).update(turn=F("turn") + 1))


def unsettled_tasks(now: datetime) -> set[int]:
    return set(Unsettled.objects.filter(due_at__lte=now).values_list("task_id", flat=True).distinct())


def oldest_due(now: datetime) -> datetime | None:
    """When the news that has waited longest to be settled fell due."""
    return Unsettled.objects.filter(due_at__lte=now).order_by("due_at").values_list("due_at", flat=True).first()
