"""Deletes old text and old decisions a little at a time. Rollups by hour and by day stay, and reports with them."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from math import inf
from typing import Any

from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery

from feedback.models import Feedback, JudgeCall, Rollup, Settlement, Tagging, Trial
from feedback.rollups.buckets import KEPT_FOR_S, SPANS, decisions_kept_from
from routing import clock
from routing.ids import first_id_at
from routing.log.erasure import TEXTS, scrub_files
from routing.models import Binding, CallError, Decision, Erasure, Outcome, Task

JOB = "retention"
BATCH = 1000
BUCKETS_PER_BATCH = 100
PAUSE = timedelta(seconds=10)  # Between runs of a long deletion, which leaves the database to requests.
SCRUBBED_FOR = timedelta(minutes=10)


def delete_expired(*, now: datetime | None = None, budget_s: float = inf) -> datetime | None:
    """Returns when to go on, if the budget ran out."""
    deadline, now, deleted = time.monotonic() + budget_s, now or clock.now(), False
    for _ in _batches(now):
        deleted = True
        if time.monotonic() > deadline:
            break
    if deleted or Erasure.objects.filter(at__gt=now - SCRUBBED_FOR).exists():
        scrub_files()
    return clock.now() + PAUSE if time.monotonic() > deadline else None


def _batches(now: datetime) -> Iterator[None]:
    # Text first: its expiry is a promise, the rest is housekeeping.
    for days in Task.objects.order_by().values_list("text_days", flat=True).distinct():
        for text in TEXTS:
            expired = text.objects.filter(created_at__lt=now - timedelta(days=days))
            for task_id in _tasks_with(expired, text_days=days):
                yield from _delete(expired.filter(task=task_id), by="created_at")
    yield from _delete(JudgeCall.objects.filter(pk__lt=first_id_at(now - JudgeCall.WAITS_FOR - timedelta(days=1))))
    yield from _delete(Erasure.objects.filter(at__lt=decisions_kept_from(now)), by="at")
    yield from _delete(Binding.objects.filter(used_at__lt=decisions_kept_from(now)), by="used_at")
    yield from _delete(CallError.objects.filter(at__lt=now - CallError.KEPT_FOR), by="at")
    yield from _delete(Session.objects.filter(expire_date__lt=now))
    for span, kept_s in KEPT_FOR_S.items():
        cuts = [cut for cut, spans in SPANS.items() if span in spans]
        buckets = Rollup.objects.filter(cut__in=cuts, span=span, start__lt=now.timestamp() - kept_s)
        for task_id in _tasks_with(buckets):
            yield from _delete_buckets(buckets.filter(task=task_id), span)
    # A day's grace: a settling run that began before midnight may still be restating yesterday's oldest.
    first_kept = first_id_at(decisions_kept_from(now) - timedelta(days=1))
    while ids := list(Decision.objects.filter(pk__lt=first_kept).order_by("pk").values_list("pk", flat=True)[:BATCH]):
        with transaction.atomic():
            for model in (Feedback, Settlement, Outcome, Trial, Tagging, *TEXTS):
                model._default_manager.filter(decision__in=ids).delete()
            Decision.objects.filter(pk__in=ids).delete()
        yield
    for model in (Feedback, Outcome):  # Their decision never came.
        yield from _delete(model._default_manager.filter(pk__lt=first_kept))


def _tasks_with(rows: QuerySet[Any], **match: object) -> list[int]:
    """One query, which looks once into an index for each task."""
    first = Subquery(rows.filter(task=OuterRef("pk")).values("task")[:1])
    return list(Task.objects.alias(first=first).filter(first__isnull=False, **match).values_list("pk", flat=True))


def _delete(rows: QuerySet[Any], *, by: str = "pk") -> Iterator[None]:
    """In the order of an index: without one, Postgres may read the whole table to find that nothing is left."""
    while ids := list(rows.order_by(by).values_list("pk", flat=True)[:BATCH]):
        rows.model._default_manager.filter(pk__in=ids).delete()
        yield


def _delete_buckets(expired: QuerySet[Rollup], span: int) -> Iterator[None]:
    while (oldest := expired.order_by("start").values_list("start", flat=True).first()) is not None:
        expired.filter(start__lt=oldest + BUCKETS_PER_BATCH * span).delete()
        yield
