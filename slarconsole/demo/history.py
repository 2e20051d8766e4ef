"""A simulated week, run through the product's own deciding, settling and learning with the clock turned back."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from math import cos, tau
from random import Random
from typing import Any

import numpy as np
from django.db import models

from feedback.alerts.job import watch
from feedback.intake.record import new_feedback
from feedback.learning.job import learn
from feedback.models import Signal, Source
from feedback.settling.settle import settle
from routing import clock
from routing.config.apply import apply_config
from routing.config.schema import Config
from routing.decide.choose import Ask, Decided, decide
from routing.log.outcomes import outcome_records
from routing.log.records import write_records
from routing.models import LanguageModel, Outcome, Task
from routing.process.config_cache import LiveTask, load_config_cache
from slarconsole.demo.worlds import (
    AUDITS_ANSWERED,
    MODELS,
    TARGETS,
    Request,
    reaction_to,
    simulated_config,
    simulated_request,
)

HOURS = 7 * 24
HOURS_PER_STEP = 3  # Between two rounds of learning.
BURST = timedelta(minutes=10)
REQUESTS_PER_HOUR = {"support": 50, "extraction": 30, "sql": 24}
AUTHOR = "the demo"

_BEFORE_EDITS: dict[str, dict[str, Any]] = {
    "support": {"target": 0.82},
    "sql": {"models": [name for name in MODELS if name != "sim-medium"]},
}
EDITS = {0: _BEFORE_EDITS, 48: {"support": _BEFORE_EDITS["support"]}, 96: {}}  # By hour.


def write_history(key_id: int, *, seed: int = 0, hours: int = HOURS, step_done: Callable[[], object] = bool) -> None:
    rng, engine_rng = Random(seed), np.random.default_rng(seed)
    start, config = clock.now() - timedelta(hours=hours), None
    for hour in range(0, hours, HOURS_PER_STEP):
        begin, end = (start + timedelta(hours=at) for at in (hour, hour + HOURS_PER_STEP))
        if hour in EDITS:
            _apply_at(simulated_config(**EDITS[hour]), begin)
        config, records = load_config_cache(config), []
        for burst in range((end - begin) // BURST):
            at = begin + (burst + 0.9 * rng.random()) * BURST
            for slug in TARGETS:
                records += _burst(config.live[slug], key_id, at, rng, engine_rng)
        write_records(records, now=end)
        settle(now=end)
        learn(now=end, rng=engine_rng)
        watch(now=end)
        step_done()


def _apply_at(config: Config, at: datetime) -> None:
    applied_from = clock.now()
    apply_config(config, author=AUTHOR)
    for model in (Task, LanguageModel):
        model.history.filter(history_date__gte=applied_from).update(history_date=at)


def _burst(
    live: LiveTask, key_id: int, at: datetime, rng: Random, engine_rng: np.random.Generator
) -> list[models.Model]:
    busy = 1 - 0.6 * cos(tau * (at.hour + at.minute / 60 - 2) / 24)
    count = engine_rng.poisson(busy * REQUESTS_PER_HOUR[live.task.slug] * BURST / timedelta(hours=1))
    requests = [simulated_request(live.task.slug, rng) for _ in range(count)]
    return visits(live, requests, key_id, at, rng, engine_rng)


def visits(
    live: LiveTask,
    requests: list[Request],
    key_id: int | None,
    at: datetime,
    rng: Random,
    engine_rng: np.random.Generator,
) -> list[models.Model]:
    """The records that these requests leave, from decision to feedback."""
    asks = [Ask(request.prompt, request.input_tokens, [True] * len(live.pool), key_id) for request in requests]
    decisions = decide(live, asks, now=at, rng=engine_rng) if asks else []
    return [record for pair in zip(requests, decisions, strict=True) for record in _visit(live.task, *pair, rng)]


def _visit(task: Task, request: Request, decided: Decided, rng: Random) -> Iterator[models.Model]:
    decision, model = decided.decision, decided.ranking[0]
    answer, answered_at = request.answer(model.name, 0), decision.created_at + timedelta(seconds=2)
    outcome = Outcome(
        decision_id=decision.id,
        reported_at=answered_at,
        failed=answer.failed,
        input_tokens=0 if answer.failed else request.input_tokens,
        output_tokens=answer.output_tokens,
        latency_ms=answer.latency_ms,
    )
    yield from decided.records
    yield from outcome_records(outcome, task, model, answer.text)
    about: dict[str, Any] = {"at": answered_at, "decision_id": decision.id, "key_id": decision.key_id}
    if signal := reaction_to(answer, rng):
        yield new_feedback(Signal(signal), **about)
    if decision.audit and not answer.failed and rng.random() < AUDITS_ANSWERED:
        yield new_feedback(Signal.AUDIT, source=Source.REVIEWER, satisfied=answer.satisfied, **about)
