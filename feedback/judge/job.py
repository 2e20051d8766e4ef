"""Sends each task's audits to its judge, a few at a time."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from math import inf

from feedback.judge import call_loop
from feedback.judge.call_loop import query
from feedback.judge.daily_cap import more_room_at
from feedback.judge.queue import Case, claim_next, judged_tasks, put_back, record, waiting_for_judge
from feedback.leases import JUDGE, WATCH, wake
from feedback.models.judge_call import Result
from routing import clock
from routing.models import LanguageModel, Task
from routing.process.spare_calls import SpareCalls
from routing.prompts.cutting import storable
from routing.upstream.client import PLAIN_QUESTION, PLAIN_TOKENS, Endpoint
from routing.upstream.failures import Failure, Fault
from routing.verdicts.hearing import Heard, hear

JOB = JUDGE
CALLS_AT_ONCE = 4  # For each task.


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
    async with SpareCalls() as calls:
        run = _TaskRun(task, task.judge_model, calls, time.monotonic() + budget_s)
        await call_loop.side_by_side(run.work, run.calls_at_once)
    return await query(run.next_due)


class _TaskRun:
    """The first failure ends it."""

    def __init__(self, task: Task, judge: LanguageModel, calls: SpareCalls, deadline: float) -> None:
        self.task, self._judge, self._calls, self._deadline, self._began = task, judge, calls, deadline, clock.now()
        self._ended = calls.endpoints.resting(judge)
        working = (each.address for each in calls.endpoints.of(judge) if not each.breaker.failures)
        self.calls_at_once = min(sum(each.max_concurrency or CALLS_AT_ONCE for each in working) or 1, CALLS_AT_ONCE)

    async def work(self) -> None:
        while not self._ended and time.monotonic() < self._deadline:
            claim = partial(claim_next, self.task, self._judge, self._calls.endpoints.context_tokens(self._judge))
            if (case := await query(claim)) is None:
                return
            await query(await self._hear(case))

    def next_due(self) -> datetime | None:
        if not waiting_for_judge(self.task, clock.now()).exists():
            return None
        wake([WATCH], [self.task.pk])  # The judge may be failing or capped.
        if self._ended or time.monotonic() >= self._deadline:
            return self._calls.rested_until(self._judge)
        return more_room_at(self.task, self._began)

    async def _hear(self, case: Case) -> Callable[[], None]:
        """Returns what stores the result."""
        try:
            return partial(record, case, *await self._calls.call(self._judge, partial(_hear_at, case)))
        except Failure as failure:
            error, self._ended = storable(failure.message), True
            if failure.maybe_billed:
                return partial(record, case, Result.BROKEN, Heard(None, case.held_usd, error=error))
            return partial(put_back, case, error)


async def _hear_at(case: Case, endpoint: Endpoint) -> tuple[Result, Heard]:
    """Raises Failure where the fault is the endpoint's. A refusal is, if it refuses a plain question too."""
    try:
        heard = await hear(endpoint, case.question, case.material)
    except Failure as failure:
        if failure.fault.value.blames_model:
            raise
        # The endpoint's own words about a refused request may quote the text under review.
        error = f"it refused a request with HTTP {failure.status} ({failure.fault.value.label})"
    else:
        return Result.UNREADABLE if heard.satisfied is None else Result.ANSWERED, heard
    try:
        tokens = (await endpoint.ask(PLAIN_QUESTION)).usage(lambda: PLAIN_TOKENS).tokens
    except Failure as failure:
        failure.fault, failure.maybe_billed = Fault.MISCONFIGURED, False
        raise
    return Result.REFUSED, Heard(None, endpoint.model.usd(tokens), error=error, tokens=tokens)
