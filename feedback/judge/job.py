"""Sends each task's audits to its judge, a few at a time, all on one of the worker's threads."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import inf

from feedback.judge.hearing import Heard, hear
from feedback.judge.queue import Case, claim_next, judged_tasks, put_back, record
from feedback.models.judge_call import Result
from routing.log.database_threads import DatabaseThreads
from routing.models import Task
from routing.prompts.cutting import storable
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.client import Endpoint, Endpoints
from routing.upstream.failures import Failure
from routing.upstream.quirks import Quirks

logger = logging.getLogger(__name__)

JOB = "judge"
CALLS_AT_ONCE = 4  # For each task.
QUERY_TIMEOUT_S = 60

# By judge and task, in this worker: how it has been answering, and what it accepts.
_breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
_quirks: dict[str, Quirks] = {}


def judge(*, budget_s: float = inf) -> None:
    """No call begins after the budget. A judge's failures are noted for `JudgeStatus`, and not raised."""
    if tasks := list(judged_tasks()):
        asyncio.run(_judge_all(tasks, time.monotonic() + budget_s))


async def _judge_all(tasks: list[Task], deadline: float) -> None:
    endpoints, database = Endpoints(), DatabaseThreads("judge", 1)
    runs = [_TaskRun(task, endpoints[task.judge_model], database) for task in tasks if task.judge_model]
    try:
        # No fault may cancel a call that is under way, since it is paid for.
        work = (run.work(deadline) for run in runs for _ in range(run.calls_at_once))
        results = await asyncio.gather(*work, return_exceptions=True)
    finally:
        await endpoints.aclose()
        await database.close()
    if error := next(filter(None, results), None):
        raise error


class _TaskRun:
    """One task's share of a run. The first failure ends it."""

    def __init__(self, task: Task, endpoint: Endpoint, database: DatabaseThreads) -> None:
        self.task, self._endpoint, self._database = task, endpoint, database
        self._name = f"{task.pk}:{endpoint.model.base_url}:{endpoint.model.upstream_name}"
        self._breaker = _breakers[self._name]
        endpoint.quirks = _quirks.setdefault(self._name, endpoint.quirks)
        self._ended = self._breaker.resting
        self.calls_at_once = (
            1 if self._breaker.failures else min(endpoint.model.max_concurrency or CALLS_AT_ONCE, CALLS_AT_ONCE)
        )

    async def work(self, deadline: float) -> None:
        while not self._ended and time.monotonic() < deadline:
            claim = partial(claim_next, self.task, self._endpoint.model, self._endpoint.context_tokens)
            if (case := await self._database.run(claim, timeout_s=QUERY_TIMEOUT_S)) is None:
                return
            await self._database.run(await self._hear(case), timeout_s=QUERY_TIMEOUT_S)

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
