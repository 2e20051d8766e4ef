"""Has other models answer audited requests and the judge score them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from math import inf

from feedback.judge import call_loop
from feedback.judge.call_loop import query
from feedback.judge.daily_cap import more_room_at
from feedback.judge.queue import judged_tasks
from feedback.judge.worst_case import most_verdict_usd
from feedback.models import Purpose, Trial
from feedback.trials.queue import Attempt, Round, claim_next, discard_dead, due_requests, hold_for_verdict, record
from routing import clock
from routing.engine.costs import Tokens
from routing.engine_inputs import pool_of
from routing.models import LanguageModel, Task
from routing.process.spare_calls import NoRoom, SpareCalls
from routing.prompts.answers import final_answer
from routing.upstream.client import Endpoint
from routing.upstream.failures import Failure
from routing.verdicts.hearing import hear
from routing.verdicts.questions import question_for

ROUNDS_AT_ONCE = 4  # For each task.
ROOM_WAIT_S = 10


def run_trials() -> None:
    """Every task's waiting requests, from this process."""
    discard_dead()
    for task in judged_tasks():
        call_loop.start(try_task(task.pk)).result()


async def try_task(task_id: int, budget_s: float = inf) -> datetime | None:
    """No round begins after the budget. Returns when to go on, if requests still wait."""
    task = await query(judged_tasks().prefetch_related("models").filter(pk=task_id).first)
    if not (task and task.judge_model and task.judges_unseen_replies and await query(due_requests(task).exists)):
        return None
    began, deadline, judge = clock.now(), time.monotonic() + budget_s, task.judge_model
    async with SpareCalls() as calls:
        await call_loop.side_by_side(partial(_Run(calls, deadline).work, task, judge), ROUNDS_AT_ONCE)
    if not await query(due_requests(task).exists):
        return None
    if calls.endpoints.resting(judge) or time.monotonic() >= deadline:
        return calls.rested_until(judge)
    return await query(partial(more_room_at, task, began))


class _Run:
    def __init__(self, calls: SpareCalls, deadline: float) -> None:
        self._calls, self._deadline = calls, deadline

    async def work(self, task: Task, judge: LanguageModel) -> None:
        while time.monotonic() < self._deadline and not self._calls.endpoints.resting(judge):
            usable = {model.pk: model for model in pool_of(task) if not self._calls.endpoints.resting(model)}
            if (tried := await query(partial(claim_next, task, usable))) is None:
                return
            replies = await asyncio.gather(*(self._reply(attempt, tried) for attempt in tried.attempts))
            verdicts = {final_answer(tried.served.answer, task.answer_pattern): tried.served_verdict}
            try:
                for trial, reply in zip(tried.trials, [*replies, *(text for _, text in tried.drafts)], strict=True):
                    if reply is not None:
                        if verdicts.get(key := final_answer(reply, task.answer_pattern)) is None:
                            verdicts[key] = await self._verdict(task, judge, trial, tried, reply)
                        trial.satisfied = verdicts[key]
            finally:
                await query(partial(record, tried))

    async def _reply(self, attempt: Attempt, tried: Round) -> str | None:
        """None where there is nothing to judge: a failed call says nothing about a model's answers."""
        trial, expected = attempt.trial, Tokens(tried.input_tokens, 0)
        held_usd, trial.cost_usd, call = trial.cost_usd, 0, attempt.call
        try:
            answer = await self._call(attempt.model, lambda endpoint: endpoint.reply_to(call), call.protocol.name)
        except NoRoom:
            return None
        except Failure as failure:
            trial.pay(trial.model_id, Tokens(0, 0), failure.maybe_billed * held_usd, Purpose.TRIAL)
            return None
        tokens, estimated, lifetimes = answer.usage(lambda: expected)
        trial.pay(trial.model_id, tokens, attempt.model.usd(tokens, lifetimes), Purpose.TRIAL)
        trial.input_tokens, trial.output_tokens = None if estimated else int(tokens.input), int(tokens.output)
        return None if attempt.shortened and answer.cut_off else answer.text

    async def _verdict(self, task: Task, judge: LanguageModel, trial: Trial, tried: Round, reply: str) -> bool | None:
        material = replace(tried.served, answer=reply, stopped=False)
        question = question_for(task, judge, material, self._calls.endpoints.context_tokens(judge))
        held_usd = most_verdict_usd(judge.prices, question) if question else 0
        if not question or not await query(partial(hold_for_verdict, trial, held_usd)):
            return None
        try:
            heard = await self._call(judge, lambda endpoint: hear(endpoint, question, material))
        except NoRoom:
            return None
        except Failure as failure:
            trial.pay(judge.pk, Tokens(0, 0), failure.maybe_billed * held_usd, Purpose.JUDGE)
            return None
        trial.pay(judge.pk, heard.tokens, heard.cost_usd, Purpose.JUDGE)
        return heard.satisfied

    async def _call[T](
        self, model: LanguageModel, ask: Callable[[Endpoint], Awaitable[T]], protocol: str | None = None
    ) -> T:
        """Raises NoRoom while users need the model, or it is rested."""
        if self._calls.endpoints.resting(model, protocol):
            raise NoRoom
        give_up = time.monotonic() + ROOM_WAIT_S
        return await self._calls.call(model, ask, protocol=protocol, waits=lambda: time.monotonic() < give_up)
