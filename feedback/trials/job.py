"""Has other models answer audited requests and the judge score them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from math import inf

from feedback.judge import call_loop
from feedback.judge.call_loop import query
from feedback.judge.daily_cap import more_room_at
from feedback.judge.hearing import answer_key, hear
from feedback.judge.job import after_rest
from feedback.judge.queue import judged_tasks
from feedback.judge.verdicts import question_for
from feedback.judge.worst_case import most_verdict_usd
from feedback.models import Purpose
from feedback.trials.queue import Attempt, Round, claim_next, discard_dead, due_requests, hold_for_verdict, record
from routing import clock
from routing.engine.costs import Tokens
from routing.engine_inputs import pool_of
from routing.models import LanguageModel, Task
from routing.process.cache.shared import SharedCache
from routing.process.limits import SHARE_EVERY_S, Limits
from routing.upstream.circuit_breaker import CircuitBreaker
from routing.upstream.client import Endpoint, Endpoints
from routing.upstream.failures import Failure
from routing.upstream.quirks import Quirks
from routing.upstream.replies import ModelReply

logger = logging.getLogger(__name__)

ROUNDS_AT_ONCE = 4  # For each task.
ROOM_WAIT_S = 10

# By model and revision, in this worker: how it has been answering, and what it accepts.
_breakers: dict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
_quirks: dict[str, Quirks] = {}
_limits = Limits()


class NoRoom(Exception):
    pass


def run_trials() -> None:
    """Every task's waiting requests, from this process."""
    discard_dead()
    for task in judged_tasks():
        call_loop.start(try_task(task.pk)).result()


async def try_task(task_id: int, budget_s: float = inf) -> datetime | None:
    """No round begins after the budget. Returns when to go on, if requests still wait."""
    task = await query(judged_tasks().prefetch_related("models").filter(pk=task_id).first)
    if not (task and task.judge_model and task.runs_trials and await query(due_requests(task).exists)):
        return None
    began, deadline, breaker = clock.now(), time.monotonic() + budget_s, _breakers[task.judge_model.engine_key]
    async with aclosing(Endpoints()) as endpoints, _sharing_limits():
        await call_loop.side_by_side(partial(_Run(endpoints, deadline).work, task, task.judge_model), ROUNDS_AT_ONCE)
    if not await query(due_requests(task).exists):
        return None
    if breaker.resting or time.monotonic() >= deadline:
        return after_rest(breaker)
    return await query(partial(more_room_at, task, began))


class _Run:
    def __init__(self, endpoints: Endpoints, deadline: float) -> None:
        self._endpoints, self._deadline = endpoints, deadline

    async def work(self, task: Task, judge: LanguageModel) -> None:
        while time.monotonic() < self._deadline and not _breakers[judge.engine_key].resting:
            usable = {model.pk: model for model in pool_of(task) if not _breakers[model.engine_key].resting}
            if (tried := await query(partial(claim_next, task, usable))) is None:
                return
            replies = await asyncio.gather(*(self._reply(attempt, tried) for attempt in tried.attempts))
            verdicts = {answer_key(tried.served.answer, task.answer_pattern): tried.served_verdict}
            try:
                for attempt, reply in zip(tried.attempts, replies, strict=True):
                    if reply is not None:
                        if verdicts.get(key := answer_key(reply, task.answer_pattern)) is None:
                            verdicts[key] = await self._verdict(task, judge, attempt, tried, reply)
                        attempt.trial.satisfied = verdicts[key]
            finally:
                await query(partial(record, tried))

    async def _reply(self, attempt: Attempt, tried: Round) -> str | None:
        """None where there is nothing to judge: a failed call says nothing about a model's answers."""
        trial, prices, expected = attempt.trial, attempt.model.prices, Tokens(tried.input_tokens, 0)
        held_usd, trial.cost_usd, answer = trial.cost_usd, 0, ModelReply()
        try:
            async with self._calling(attempt.model) as endpoint:
                answer.take_whole(completion := await endpoint.complete(attempt.body))
        except NoRoom:
            return None
        except Failure as failure:
            trial.pay(trial.model_id, Tokens(0, 0), failure.maybe_billed * held_usd, Purpose.TRIAL)
            return None
        tokens, estimated = answer.usage(lambda: expected)
        trial.pay(trial.model_id, tokens, prices.usd(tokens), Purpose.TRIAL)
        trial.input_tokens, trial.output_tokens = None if estimated else int(tokens.input), int(tokens.output)
        cut_short = any(
            isinstance(each, dict) and each.get("finish_reason") == "length" for each in completion["choices"]
        )
        return None if attempt.shortened and cut_short else answer.text

    async def _verdict(
        self, task: Task, judge: LanguageModel, attempt: Attempt, tried: Round, reply: str
    ) -> bool | None:
        material, trial = replace(tried.served, answer=reply, stopped=False), attempt.trial
        question = question_for(task, judge, material, self._endpoints[judge].context_tokens)
        held_usd = most_verdict_usd(judge.prices, question) if question else 0
        if not question or not await query(partial(hold_for_verdict, trial, held_usd)):
            return None
        try:
            async with self._calling(judge) as endpoint:
                heard = await hear(endpoint, question, material)
        except NoRoom:
            return None
        except Failure as failure:
            trial.pay(judge.pk, Tokens(0, 0), failure.maybe_billed * held_usd, Purpose.JUDGE)
            return None
        trial.pay(judge.pk, heard.tokens, heard.cost_usd, Purpose.JUDGE)
        return heard.satisfied

    @asynccontextmanager
    async def _calling(self, model: LanguageModel) -> AsyncIterator[Endpoint]:
        """Raises NoRoom while users need the model, or it is rested."""
        endpoint, breaker = self._endpoints[model], _breakers[model.engine_key]
        endpoint.quirks, give_up = _quirks.setdefault(model.engine_key, endpoint.quirks), time.monotonic() + ROOM_WAIT_S
        while not _limits.has_room_to_spare(model) and time.monotonic() < give_up:
            await asyncio.sleep(SHARE_EVERY_S)
        if breaker.resting or not _limits.has_room_to_spare(model):
            raise NoRoom
        breaker.calling()
        _limits.count_call(model, 1)
        try:
            yield endpoint
        except Failure as failure:
            if failure.fault.value.blames_model and breaker.failed(failure.retry_after_s):
                logger.warning("Trials rest the model %s: %s", model.name, failure.message)
            raise
        finally:
            _limits.count_call(model, -1)
        breaker.answered()


@asynccontextmanager
async def _sharing_limits() -> AsyncIterator[None]:
    cache = SharedCache()
    await _limits.share(cache, {})
    sharing = asyncio.create_task(_keep_sharing(cache))
    try:
        yield
    finally:
        sharing.cancel()
        await _limits.share(cache, {})
        await cache.close()


async def _keep_sharing(cache: SharedCache) -> None:
    while True:
        await asyncio.sleep(SHARE_EVERY_S)
        await _limits.share(cache, {})
