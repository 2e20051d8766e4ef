"""A simulated week. The real gateway and jobs run in this process, with its clock turned back."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import cos, tau
from typing import Any

from django.utils import timezone

from feedback.alerts.job import watch
from feedback.judge.job import judge
from feedback.learning.job import learn
from feedback.settling.settle import settle
from feedback.trials.job import run_trials
from routing import clock
from routing.config.apply import apply_config
from routing.config.schema import Config
from routing.models import LanguageModel, Task
from slarconsole.demo.applications import Applications, configuration
from slarconsole.demo.background import Background
from slarconsole.server.serving import address_of, listen
from slarconsole.server.web_server import web_server

AUTHOR = "the demo"
BURST, VISITS_PER_BURST = timedelta(hours=1), 18  # Requests that arrive together take far less time.
ROUNDS = (0, 6, 12, 18, 24, 36, 48, 60, 72, 96, 120, 144, 168)  # The hours at which the jobs run.
EDITS: dict[int, dict[str, Any]] = {0: {"support": {"target": 0.82}}, 96: {}}  # By hour.


def write_history(
    applications: Applications, provider_url: str, background: Background, progress: Callable[[int], object]
) -> None:
    """`progress` hears how many hours are done."""
    start = clock.now() - timedelta(hours=ROUNDS[-1])
    with _gateway(applications, background):
        for first, last in pairwise(ROUNDS):
            begin, end = (start + timedelta(hours=hour) for hour in (first, last))
            if first in EDITS:
                _apply_at(Config.model_validate(configuration(provider_url, **EDITS[first])), begin)
            background.run(_send(applications, begin, end))
            clock.move_clock(end)
            for job in (settle, judge, settle, run_trials, settle, learn, watch):
                job()
            progress(last)


@contextmanager
def _gateway(applications: Applications, background: Background) -> Iterator[None]:
    server = web_server()
    with listen("127.0.0.1", 0) as listener:
        background.run(applications.connect(address_of(listener)))
        serving = background.start(server.serve([listener]))
        try:
            yield
        finally:
            background.run(applications.session.close())
            server.should_exit = True
            serving.result()
            clock.move_clock(datetime.now(UTC))


def _apply_at(config: Config, at: datetime) -> None:
    applied_from = timezone.now()
    apply_config(config, author=AUTHOR)
    for model in (Task, LanguageModel):
        model.history.filter(history_date__gte=applied_from).update(history_date=at)


async def _send(applications: Applications, begin: datetime, end: datetime) -> None:
    await (await applications.session.get("/v1/models")).read()  # This has the gateway load what was last learned.
    for burst in range((end - begin) // BURST):
        clock.move_clock(at := begin + burst * BURST)
        busy = 1 - 0.4 * cos(tau * (at.hour - 2) / 24)
        await asyncio.gather(*(applications.visit() for _ in range(round(busy * VISITS_PER_BURST))))
