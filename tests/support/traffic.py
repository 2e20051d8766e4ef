"""Simulated users who go through the real deciding, settling, learning and watching, on a clock that they move."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from random import Random

import numpy as np

from feedback.alerts.job import watch
from feedback.intake.record import new_feedback
from feedback.learning.job import learn
from feedback.models import Feedback, Signal, Source
from feedback.settling.settle import settle
from routing import clock
from routing.clock import move_clock
from routing.log.records import write_records
from routing.process.config_cache import load_config_cache
from slarconsole.demo.recorded import Answer, Request
from tests.support.visits import visits


def requests_of(slug: str, quality: dict[str, float | None], seed: int = 0) -> Iterator[Request]:
    """`quality` is each model's chance of satisfying, or None while its calls fail. It may be edited on the way."""
    rng = Random(seed)

    def answer(model: str) -> Answer:
        score = quality[model]
        return Answer(score or 0, rng.random() < (score or 0), 100, latency_ms=300, failed=score is None)

    while True:
        yield Request(slug, f"Question about topic {rng.randrange(7)}", 100, answer)


class Traffic:
    def __init__(self, seed: int = 0) -> None:
        self._rng, self._engine_rng = Random(seed), np.random.default_rng(seed)
        self._directory = load_config_cache()
        self._unreviewed: list[Feedback] = []

    def send(self, requests: Iterator[Request], count: int, *, rated: bool = True) -> None:
        """The audits' verdicts wait for `review`."""
        if not (batch := list(islice(requests, count))):
            return
        self._directory = load_config_cache(self._directory)
        records = visits(self._directory.live[batch[0].task], batch, None, clock.now(), self._rng, self._engine_rng)
        feedback = [record for record in records if isinstance(record, Feedback)]
        self._unreviewed += [entry for entry in feedback if entry.signal == Signal.AUDIT]
        ratings = [entry for entry in feedback if rated and entry.signal != Signal.AUDIT]
        write_records([*(record for record in records if not isinstance(record, Feedback)), *ratings])

    def review(self, most: int | None = None) -> None:
        """Oldest first."""
        due, now = self._unreviewed[:most], clock.now()
        del self._unreviewed[:most]
        write_records(
            [
                new_feedback(
                    Signal.AUDIT,
                    at=now,
                    source=Source.REVIEWER,
                    satisfied=entry.satisfied,
                    decision_id=entry.decision_id,
                )
                for entry in due
            ]
        )

    def wait(self, *, learning: bool = True, **duration: float) -> None:
        """Let time pass, then run the jobs once."""
        move_clock(clock.now() + timedelta(**duration))
        settle()
        if learning:
            learn()
        watch()
