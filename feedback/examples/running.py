"""Has the pool answer an evaluation's prompts and the judge score the replies. Each is stored as it arrives."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any

from feedback.examples.billing import bill
from feedback.examples.budget import Budget
from feedback.examples.caller import Caller
from feedback.examples.evaluation import Evaluation
from feedback.examples.prompts import Prompt
from feedback.judge.worst_case import most_scoring_usd, most_usd, most_verdict_usd
from feedback.models import PaidReply
from routing.engine.costs import Tokens
from routing.log.database_threads import DatabaseThreads
from routing.models import LanguageModel
from routing.process.limits import Limits
from routing.process.spare_calls import SpareCalls
from routing.prompts.answers import final_answer
from routing.prompts.cutting import storable
from routing.prompts.question import QuestionReader
from routing.upstream.client import Endpoint
from routing.verdicts.hearing import hear
from routing.verdicts.questions import Material, question_for

PROMPTS_AT_ONCE = 16
WATCH_EVERY_S = 0.5
QUERY_TIMEOUT_S = 60
KEPT_CHARS = 4_000_000

# Told the replies dealt with and the most that may have been spent, before each call and twice a second. False stops.
Watch = Callable[[int, float], bool]


@dataclass(frozen=True)
class Ending:
    interrupted: bool
    finished: bool  # Every reply was tried, and some have a score.
    spent_usd: float
    notes: list[str]


def run(evaluation: Evaluation, watch: Watch, *, cap_usd: float, spent_usd: float = 0) -> Ending:
    """However it is stopped, the calls under way are waited for: they are paid for."""
    scored = evaluation.count_scored()

    async def work() -> Ending:
        async with SpareCalls(Limits()) as calls:
            return await _Run(evaluation, watch, Budget(cap_usd, spent_usd), calls, scored).finish()

    return asyncio.run(work())


class _Run:
    def __init__(self, evaluation: Evaluation, watch: Watch, budget: Budget, calls: SpareCalls, done: int) -> None:
        self._evaluation, self._watch, self._done = evaluation, watch, done
        self._caller = Caller(
            budget, calls, self._report, lambda call: self._stored(partial(bill, evaluation.task, call))
        )
        self._endpoints, self._database = calls.endpoints, DatabaseThreads("evaluation", 1)
        self._reader = QuestionReader()
        self._interrupted, self._reported_at = False, 0.0

    async def finish(self) -> Ending:
        evaluation, caller = self._evaluation, self._caller
        # In random order, so that a run which stops leaves a fair sample. What failed before cannot hold up the rest.
        prompts = iter(sorted(evaluation.prompts, key=lambda each: (bool(evaluation.scored(each)), each.digest)))
        workers = [asyncio.create_task(self._work(prompts)) for _ in range(PROMPTS_AT_ONCE)]
        try:
            while (await asyncio.wait(workers, timeout=WATCH_EVERY_S / 5))[1]:
                if time.monotonic() - self._reported_at >= WATCH_EVERY_S:
                    await self._report()
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await self._database.close()
        scored = evaluation.count_scored()
        finished = not (caller.winding_down or caller.given_up or scored == 0) or scored == evaluation.size
        notes = [f"Scored {scored:,} of {evaluation.size:,} replies.", *caller.notes]
        return Ending(self._interrupted, finished, caller.budget.spent_usd, notes)

    async def _stored[T](self, work: Callable[[], T]) -> T:
        return await self._database.run(work, timeout_s=QUERY_TIMEOUT_S)

    async def _report(self) -> None:
        self._reported_at = time.monotonic()
        if not await self._stored(partial(self._watch, self._done, self._caller.budget.committed_usd)):
            self._interrupted = self._caller.stopped = True

    async def _work(self, prompts: Iterator[Prompt]) -> None:
        try:
            while not self._caller.winding_down and (prompt := next(prompts, None)):
                await self._evaluate(prompt)
                if self._evaluation.judge in self._caller.given_up:  # Further replies would go unscored.
                    self._caller.stopped = True
        except Exception:
            self._caller.stopped = True
            raise

    async def _evaluate(self, prompt: Prompt) -> None:
        evaluation = self._evaluation
        answered, before = evaluation.replies_to(prompt), len(evaluation.scored(prompt))
        asked = Material(prompt.request.messages, self._reader.read(prompt.request.messages)[0], "")
        missing, question = [model for model in evaluation.pool if model not in answered], self._question(asked)
        await asyncio.gather(*(self._answer(prompt, question, model) for model in missing))
        alike: dict[str, list[PaidReply]] = defaultdict(list)
        for reply in evaluation.replies_to(prompt).values():
            if reply.text is not None:
                alike[final_answer(reply.text, evaluation.task.answer_pattern)].append(reply)
        await asyncio.gather(*(self._score(asked, replies) for replies in alike.values()))
        self._done += (len(evaluation.scored(prompt)) if self._caller.winding_down else len(evaluation.pool)) - before

    async def _answer(self, prompt: Prompt, question: dict[str, Any] | None, model: LanguageModel) -> None:
        context_tokens, sent = self._endpoints.context_tokens(model), prompt.request.input_tokens
        limit = int(min(self._evaluation.max_tokens, (context_tokens or inf) - sent))
        if limit < 1:
            self._caller.failed(model, "the prompt is longer than its context", blamed=False)
            return

        async def ask(endpoint: Endpoint) -> tuple[tuple[str, Tokens, bool], Tokens]:
            reply = await endpoint.ask({"messages": prompt.messages, "max_tokens": limit})
            tokens = reply.usage(lambda: Tokens(sent, 0)).tokens
            return (storable(reply.text, KEPT_CHARS), tokens, reply.cut_off), tokens

        verdict_usd = most_scoring_usd(self._evaluation.judge.prices, question, limit)
        if answer := await self._caller.call(model, most_usd(model.prices, sent, limit), ask, verdict_usd):
            text, tokens, cut = answer
            await self._stored(partial(self._evaluation.keep_reply, prompt, model, text, tokens, cut=cut))

    async def _score(self, asked: Material, alike: list[PaidReply]) -> None:
        if not (unscored := [reply for reply in alike if reply.satisfied is None]):
            return
        satisfied = next((reply.satisfied for reply in alike if reply.satisfied is not None), None)
        if satisfied is None:
            satisfied = await self._verdict(replace(asked, answer=unscored[0].text or ""))
        if satisfied is not None:
            await self._stored(partial(self._evaluation.keep_verdict, unscored, satisfied))

    def _question(self, material: Material) -> dict[str, Any] | None:
        judge = self._evaluation.judge
        return question_for(self._evaluation.task, judge, material, self._endpoints.context_tokens(judge))

    async def _verdict(self, material: Material) -> bool | None:
        judge, question = self._evaluation.judge, self._question(material)
        if not question:
            self._caller.failed(judge, "the prompt and its reply are longer than its context", blamed=False)
            return None

        async def ask(endpoint: Endpoint) -> tuple[bool | None, Tokens]:
            heard = await hear(endpoint, question, material)
            if heard.satisfied is None:
                self._caller.failed(judge, "its reply held no verdict", blamed=True)
            return heard.satisfied, heard.tokens

        return await self._caller.call(judge, most_verdict_usd(judge.prices, question), ask)
