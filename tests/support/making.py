"""Stored objects for tests, made through the product's own code."""

from datetime import timedelta

import numpy as np

from feedback.intake.record import new_feedback
from feedback.learning.job import learn
from feedback.models import Signal, Source
from routing import clock
from routing.decide.choose import Ask, decide
from routing.log.records import write_records
from routing.models import LanguageModel, Snapshot, Task
from routing.process.config_cache import load_config_cache


def make_model(name, price=1.0, **fields):
    return LanguageModel.objects.create(name=name, input_usd_per_mtok=price, output_usd_per_mtok=4 * price, **fields)


def make_task(slug, pool, target=0.75, **fields):
    fields.setdefault("safe_model", pool[-1])
    task = Task.objects.create(slug=slug, target=target, **fields)
    task.models.set(pool)
    return task


def edit(record, **fields):
    for name, value in fields.items():
        setattr(record, name, value)
    record.save()


def make_decisions(task, count, *, at=None, seed=0, **ask):
    """Decide and commit `count` requests, as a web process would."""
    live, at = load_config_cache().live[task.slug], at or clock.now()
    asks = [Ask(f"Question {n} about topic {n % 7}", 100, [True] * len(live.pool), **ask) for n in range(count)]
    decided = decide(live, asks, now=at, rng=np.random.default_rng(seed))
    write_records([record for each in decided for record in each.records], now=at)
    return [each.decision for each in decided]


def rate(decisions, signal):
    write_records([new_feedback(Signal(signal), at=clock.now(), decision_id=each.id) for each in decisions])


def review(decisions, satisfied, source="reviewer"):
    verdict = {"source": Source(source), "satisfied": satisfied}
    write_records([new_feedback(Signal.AUDIT, at=clock.now(), decision_id=each.id, **verdict) for each in decisions])


def later(**delta):
    return clock.now() + timedelta(**delta)


def trust_every_model(task):
    """As if each had earned its traffic, with the predictor and the price of a new task."""
    learn()
    snapshot = Snapshot.objects.get(task=task)
    edit(snapshot, version=snapshot.version + 1, steering=snapshot.steering | {"allowance": None})
