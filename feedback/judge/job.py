"""Sends each task's audits to its judge, a few at a time, all on one of the worker's threads."""

import asyncio
import logging
import time
from collections import defaultdict
from functools import partial
from math import inf

from feedback.judge.hearing import Heard, expected_tokens, hear
from feedback.judge.queue import Case, JudgeFailed, claim_next, put_back, record, verdict_record
from routing.log.database_threads import DatabaseThreads
from routing.models import Task
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.client import Endpoint, Endpoints
from routing.upstream.failures import Failure
from routing.upstream.quirks import Quirks

logger = logging.getLogger(__name__)

JOB = "judge"
CALLS_AT_ONCE = 4  # For each task.
QUERY_TIMEOUT_S = 60

# By judge and task, in this worker: how it has been answering, what it accepts, and its last failure.
_breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
_quirks: dict[str, Quirks] = {}
_last_failure: dict[str, str] = {}


def judge(*, budget_s: float = inf) -> None:
    """No call begins after the budget. Raises JudgeFailed at the end if a task's judge is in trouble."""
    judged = Task.objects.filter(retired=False, judge_model__enabled=True, judge_model__retired=False)
    if tasks := list(judged.select_related("judge_model")):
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
    if troubles := [f"{run.task.slug}: {run.trouble}" for run in runs if run.trouble]:
        raise JudgeFailed("; ".join(troubles))


class _TaskRun:
    """One task's share of a run. The first failure ends it."""

    def __init__(self, task: Task, endpoint: Endpoint, database: DatabaseThreads) -> None:
        self.task, self._endpoint, self._database = task, endpoint, database
        self._name = f"{task.pk}:{endpoint.model.base_url}:{endpoint.model.upstream_name}"
        self._breaker = _breakers[self._name]
        endpoint.quirks = _quirks.setdefault(self._name, endpoint.quirks)
        self.trouble = _last_failure[self._name] if self._breaker.resting else None
        self.calls_at_once = (
            1 if self._breaker.failures else min(endpoint.model.max_concurrency or CALLS_AT_ONCE, CALLS_AT_ONCE)
        )

    async def work(self, deadline: float) -> None:
        while not self.trouble and time.monotonic() < deadline:
            claim = partial(claim_next, self.task, self._endpoint.model, self._endpoint.context_tokens)
            try:
                case = await self._database.run(claim, timeout_s=QUERY_TIMEOUT_S)
            except JudgeFailed as error:
                self.trouble = str(error)
                return
            if case is None:
                return
            await self._hear(case)

    async def _hear(self, case: Case) -> None:
        self._breaker.calling()
        try:
            heard = await hear(self._endpoint, case.question, case.material)
        except Failure as failure:
            self._note(failure)
            if failure.fault.value.blames_model and not failure.maybe_billed:
                await self._database.run(partial(put_back, case), timeout_s=QUERY_TIMEOUT_S)
                return
            heard = Heard(None, failure.maybe_billed * self._endpoint.model.prices.usd(expected_tokens(case.question)))
        else:
            self._breaker.answered()
        await self._database.run(partial(record, verdict_record(case, *heard)), timeout_s=QUERY_TIMEOUT_S)

    def _note(self, failure: Failure) -> None:
        # The endpoint's own words about a refused request may quote the text under review.
        refusal = f"it refused a request with HTTP {failure.status} ({failure.error['code']})"
        cause = failure.message if failure.fault.value.blames_model else refusal
        self.trouble = _last_failure[self._name] = f"{self._endpoint.model.name}: {cause}"
        if self._breaker.failed(failure.retry_after_s):
            logger.warning("The judge of task %s is rested: %s", self.task.slug, self.trouble)
