"""Simulated requests, decided by the product's own code and turned into records without any HTTP."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

import numpy as np
from django.db import models

from feedback.intake.record import new_feedback
from feedback.models import Signal, Source
from routing.decide.choose import Ask, Decided, decide
from routing.log.outcomes import outcome_records
from routing.models import Outcome, Task
from routing.process.config_cache import LiveTask
from slarconsole.demo.recorded import Request
from slarconsole.demo.users import reaction_to

AUDITS_ANSWERED = 0.9  # The rest wait in the review queue.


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
    answer, answered_at = request.answer(model.name), decision.created_at + timedelta(seconds=2)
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
    if not answer.failed and (signal := reaction_to(answer.satisfied, rng)):
        yield new_feedback(Signal(signal), **about)
    if decision.audit and not answer.failed and rng.random() < AUDITS_ANSWERED:
        yield new_feedback(Signal.AUDIT, source=Source.REVIEWER, satisfied=answer.satisfied, **about)
