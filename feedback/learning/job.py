"""Runs the engine's learning step for each task that has news, and publishes the snapshot that it gives."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from math import inf

import numpy as np
from django.db import DatabaseError, IntegrityError, transaction
from django.db.models import F, QuerySet

from feedback.learning.training_log import DecisionLog
from feedback.leases import LEARN, WATCH, wake
from feedback.models import Cut, Progress, Rollup, Settlement
from feedback.rollups.buckets import HOUR
from feedback.rollups.read import window_start, window_totals
from routing import clock
from routing.engine import predictor_file
from routing.engine.learner import Learner
from routing.engine.learning import update
from routing.engine.state import State
from routing.engine_inputs import pool_of, state_of, terms_of
from routing.models import Predictor, Snapshot, Task
from routing.models.change import Change, count_change

logger = logging.getLogger(__name__)

JOB = LEARN
PREDICTORS_KEPT = 200
STALE = "afresh"  # As a snapshot's basis: its predictor has learned from rows that have changed since.


class LearningFailed(Exception):
    pass


def learn(task_ids: Iterable[int] | None = None, *, now: datetime | None = None) -> None:
    """These tasks, or all, one after another in this process."""
    failures = []
    for task in _learners() if task_ids is None else _learners().filter(pk__in=task_ids):
        try:
            _learn_task(task, now or clock.now())
        except DatabaseError:
            raise
        except Exception as error:  # One task's fault must not stall the others.
            logger.exception("Learning failed for task %s", task.slug)
            failures.append(f"{task.slug} ({error})")
    if failures:
        raise LearningFailed(", ".join(failures))


def learn_task(task_id: int) -> datetime | None:
    """Returns when it must run again even without news, because evidence leaves the window."""
    task = _learners().filter(pk=task_id).first()
    return _learn_task(task, clock.now()) if task else None


def retrain(tasks: Iterable[Task]) -> None:
    """Have the next run train these tasks' predictors again. What is known of a divergence stays known."""
    task_ids = [task.pk for task in tasks]
    Snapshot.objects.filter(task__in=task_ids).update(basis=STALE, version=F("version") + 1)
    transaction.on_commit(partial(wake, [LEARN], task_ids))


def _learners() -> QuerySet[Task]:
    tasks = Task.objects.filter(retired=False)
    return tasks.select_related("snapshot", "progress", "judge_model", "verifier_model").prefetch_related("models")


def _window_shrinks_at(task: Task, now: datetime) -> datetime | None:
    first = window_start(task.window_days, now).timestamp()
    hours = Rollup.objects.filter(task=task, cut=Cut.MODEL, span=HOUR, start__gte=first)
    oldest = hours.order_by("start").values_list("start", flat=True).first()
    return None if oldest is None else datetime.fromtimestamp(oldest + HOUR, UTC) + timedelta(days=task.window_days)


def _learn_task(task: Task, now: datetime) -> datetime | None:
    if not (pool := pool_of(task)):
        return None
    snapshot: Snapshot | None = getattr(task, "snapshot", None)
    progress: Progress = getattr(task, "progress", Progress(task_id=task.pk))
    terms = terms_of(task, pool)
    log = DecisionLog(task, progress, pool)
    counts, shrinks_at = log.counts(), _window_shrinks_at(task, now)
    inputs = (terms, counts, progress.revision, task.rollout, task.judge_revision, shrinks_at)
    basis = sha256(repr(inputs).encode()).hexdigest()
    if snapshot and snapshot.basis == basis:
        return shrinks_at
    window = window_totals([task], now)[task.pk]
    step = partial(
        update,
        terms=terms,
        window=window.sla.strata(),
        control=window.control.strata(),
        counts=replace(counts, pace=_pace(task, window.usage.sum("answered"), now)),
        log=log,
        rng=np.random.default_rng(snapshot.version if snapshot else 0),  # So that a step can be repeated.
        stale=bool(snapshot and snapshot.basis == STALE),
    )
    try:
        previous = state_of(snapshot) if snapshot else None
    except ValueError:
        logger.exception("The snapshot of task %s is corrupt, and is rebuilt from the log", task.slug)
        previous = None
    state = step(previous)
    _publish(
        task, snapshot, state, retrained=not previous or state.learner is not previous.learner, basis=basis, now=now
    )
    return shrinks_at


def _pace(task: Task, answers: float, now: datetime) -> float:
    """The routed answers that a whole window holds. A task that is younger than its window has yet to fill it."""
    first = Settlement.objects.filter(task=task).order_by("created_at").values_list("created_at", flat=True).first()
    if first is None or answers < 0.5 or first >= now:
        return inf
    return answers * (task.rollout or 1) * max(timedelta(days=task.window_days) / (now - first), 1)


def _publish(task: Task, old: Snapshot | None, state: State, *, retrained: bool, basis: str, now: datetime) -> None:
    arrays = predictor_file.to_bytes(state.learner) if retrained else b""
    if retrained:
        predictor_file.from_bytes(arrays)  # What cannot be loaded is never published.
    news = {"published_at": now, "steering": state.steering.model_dump(mode="json"), "basis": basis}
    # Two workers may have learned from the same snapshot. Only the first to move its version on may publish.
    with suppress(IntegrityError), transaction.atomic():
        if old is None:
            Snapshot.objects.create(task=task, version=1, predictor=_store(task, state.learner, arrays, now), **news)
        elif (
            Snapshot.objects.filter(task=task, version=old.version).update(version=old.version + 1, **news)
            and retrained
        ):
            Snapshot.objects.filter(task=task).update(predictor=_store(task, state.learner, arrays, now))
        wake([WATCH], [task.pk])
        count_change(Change.Of.SNAPSHOTS)


def _store(task: Task, learner: Learner, arrays: bytes, now: datetime) -> Predictor:
    predictors = Predictor.objects.filter(task=task)
    version = (predictors.order_by("-version").values_list("version", flat=True).first() or 0) + 1
    predictors.filter(version=version - 1).update(arrays=None)
    predictors.filter(version__lte=version - PREDICTORS_KEPT).delete()
    return predictors.create(
        task=task,
        version=version,
        created_at=now,
        arrays=arrays,
        complaint_rate=learner.complaint_rate,
        praise_rate=learner.praise_rate,
        **asdict(learner.quality),
    )
