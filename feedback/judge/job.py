"""Sends each task's audits to its judge, a few at a time."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from datetime import datetime, timedelta
from functools import partial
from math import inf

from feedback.judge import call_loop
from feedback.judge.call_loop import query
from feedback.judge.daily_cap import more_room_at
from feedback.judge.hearing import Heard, hear
from feedback.judge.queue import Case, claim_next, judged_tasks, put_back, record, waiting_for_judge
from feedback.leases import JUDGE, WATCH, wake
from feedback.models.judge_call import Result
from routing import clock
from routing.models import Task
from routing.prompts.cutting import storable
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.client import Endpoint, Endpoints
from routing.upstream.failures import Failure
from routing.upstream.quirks import Quirks

logger = logging.getLogger(__name__)

JOB = JUDGE
CALLS_AT_ONCE = 4  # For each task.

# By judge and task, in this worker: how it has been answering, and what it accepts.
_breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
_quirks: dict[str, Quirks] = {}


def judge() -> None:
    """Every task's waiting audits, from this process."""
    for task in judged_tasks():
        call_loop.start(judge_task(task.pk)).result()


async def judge_task(task_id: int, budget_s: float = inf) -> datetime | None:
    """No call begins after the budget. Returns when to go on, if audits still wait.

    A judge's failures are noted for `JudgeStatus`, and not raised.
    """
    task = await query(judged_tasks().filter(pk=task_id).first)
    if task is None or task.judge_model is None:
        return None
    async with aclosing(Endpoints()) as endpoints:
        run = _TaskRun(task, endpoints[task.judge_model], time.monotonic() + budget_s)
        await call_loop.side_by_side(run.work, run.calls_at_once)
    return await query(run.next_due)


def after_rest(breaker: CircuitBreaker) -> datetime:
    return clock.now() + timedelta(seconds=max(breaker.until - time.monotonic(), 0))


class _TaskRun:
    """The first failure ends it."""

    def __init__(self, task: Task, endpoint: Endpoint, deadline: float) -> None:
        self.task, self._endpoint, self._deadline, self._began = task, endpoint, deadline, clock.now()
        self._name = f"{task.pk}:{endpoint.model.base_url}:{endpoint.model.upstream_name}"
        self._breaker = _breakers[self._name]
        endpoint.quirks = _quirks.setdefault(self._name, endpoint.quirks)
        self._ended = self._breaker.resting
        self.calls_at_once = (
            1 if self._breaker.failures else min(endpoint.model.max_concurrency or CALLS_AT_ONCE, CALLS_AT_ONCE)
        )

    async def work(self) -> None:
        while not self._ended and time.monotonic() < self._deadline:
            claim = partial(claim_next, self.task, self._endpoint.model, self._endpoint.context_tokens)
            if (case := await query(claim)) is None:
                return
            await query(await self._hear(case))

    def next_due(self) -> datetime | None:
        if not waiting_for_judge(self.task, clock.now()).exists():
            return None
        wake([WATCH], [self.task.pk])  # The judge may be failing or capped.
        if self._ended or time.monotonic() >= self._deadline:
            return after_rest(self._breaker)
        return more_room_at(self.task, self._began)

    async def _hear(self, case: Case) -> Callable[[], None]:
        """Returns what stores the result."""
        self._breaker.calling()
        try:
            heard = await hear(self._endpoint, case.question, case.material)
        except Failure as failure:
            error = self._note(failure)
            if failure.maybe_billed:
                return partial(record, case, Result.BROKEN, Heard(None, case.held_usd, error=error))
            if failure.fault.value.blames_model:
                return partial(put_back, case, error)
            return partial(record, case, Result.REFUSED, Heard(None, 0, error=error))
        self._breaker.answered()
        return partial(record, case, Result.UNREADABLE if heard.satisfied is None else Result.ANSWERED, heard)

    def _note(self, failure: Failure) -> str:
        # The endpoint's own words about a refused request may quote the text under review.
        refusal = f"it refused a request with HTTP {failure.status} ({failure.fault.value.label})"
        error, self._ended = storable(failure.message if failure.fault.value.blames_model else refusal), True
        if self._breaker.failed(failure.retry_after_s):
            logger.warning("The judge of task %s is rested: %s", self.task.slug, error)
        return error
