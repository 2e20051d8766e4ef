"""The one path from a request to its decision: admit, steer, choose, log and charge."""

import asyncio
from collections import defaultdict
from collections.abc import Generator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from routing import clock
from routing.decide.choose import Ask, Decided, decide, safe_choice
from routing.decide.conversations import Conversation, LastRequest
from routing.decide.eligibility import Reach, allowed_ids, eligible_models, keep_available, reach_of
from routing.decide.replacing import Rejected
from routing.gathering import gathered
from routing.http.errors import Refusal
from routing.log.database_threads import StoreUnavailable
from routing.log.writer import LogWriter
from routing.models import ApiKey, Reason
from routing.process.config_cache import Caller, LiveTask
from routing.process.limits import OverLimit
from routing.process.runtime import Runtime
from routing.prompts.question import QuestionReader
from routing.prompts.request import RouterRequest
from routing.upstream.endpoints import Endpoints


@dataclass(slots=True)
class Admitted:
    """A request that some model can take, and that its key's limits allow."""

    key: ApiKey
    live: LiveTask
    request: RouterRequest
    ask: Ask
    conversation: Conversation
    reach: Reach | None  # Set where the service calls the model itself.
    rejected: Rejected | None


@dataclass(slots=True)
class Logged:
    """A decision's commit. It lingers, so as to share a write with others, until it is awaited."""

    writer: LogWriter
    done: asyncio.Future[None]

    def __await__(self) -> Generator[Any]:
        if not self.done.done():
            self.writer.hurry()
        return self.done.__await__()


class DecisionService:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._rng = np.random.default_rng()
        self._readers: dict[int, QuestionReader] = defaultdict(QuestionReader)
        self._undecided: dict[int, tuple[LiveTask, list[Ask], list[asyncio.Future[Decided]]]] = {}

    def admit(
        self,
        caller: Caller,
        live: LiveTask,
        request: RouterRequest,
        endpoints: Endpoints | None = None,
        home: LastRequest | None = None,
        *,
        rejected: Rejected | None = None,
        may_draft: bool = False,
    ) -> Admitted:
        """Raises Refusal."""
        allowed = allowed_ids(live, request)
        reach = reach_of(live, request, allowed, endpoints) if endpoints else None
        eligible = eligible_models(live, request, allowed, reach)
        try:
            self._runtime.limits.admit(caller.key, self._runtime.config.spend)
        except OverLimit as over:
            if over.retry_after_s is None:
                raise Refusal(429, "insufficient_quota", str(over), headers={"x-should-retry": "false"}) from None
            raise Refusal(
                429, "rate_limit_exceeded", str(over), headers={"Retry-After": str(over.retry_after_s)}
            ) from None
        if request.question:
            question, text = request.question, request.question
        else:
            question, text = self._readers[live.task.pk].read(request.messages)
        ids = caller.key.pk, request.reference, request.conversation, request.user
        ask = Ask(text, request.input_tokens, eligible, *ids, allowed, request.messages, question, request.repeated)
        ask.tags, ask.may_draft = request.tags, may_draft
        conversation = Conversation(caller, live.task.pk, request, sees_replies=endpoints is not None, home=home)
        return Admitted(caller.key, live, request, ask, conversation, reach, rejected)

    async def route(self, requests: Sequence[Admitted]) -> list[Decided]:
        """Decide and commit. If nothing can be recorded, each request gets the safe model and is only counted."""
        decisions = await self._decide(requests)
        try:
            await self._runtime.writer.commit([record for decided in decisions for record in decided.records])
        except StoreUnavailable:
            for admitted, decided in zip(requests, decisions, strict=True):
                self._serve_unlogged(admitted, decided)
        for admitted, decided in zip(requests, decisions, strict=True):
            self._runtime.limits.charge(admitted.key, decided.cost_usd, admitted.live.task.pk)
        return decisions

    async def route_ahead(self, admitted: Admitted) -> tuple[Decided, Logged]:
        """Decide, and leave the commit running beside the call to the model. Await it before replying.

        After trouble with the store the commit comes first, so that it can still send the request to the safe model.
        """
        runtime, logged = self._runtime, asyncio.get_running_loop().create_future()
        if runtime.writer.log_may_lag:
            logged.set_result(None)
            return (await self.route([admitted]))[0], Logged(runtime.writer, logged)
        (decided,) = await self._decide([admitted])

        def finish(commit: asyncio.Future[None]) -> None:
            if commit.exception():
                runtime.count_unlogged(admitted.live, decided.decision.created_at)
            runtime.limits.charge(admitted.key, decided.cost_usd, admitted.live.task.pk)
            if not logged.cancelled():
                logged.set_result(None)

        uncapped = admitted.key.monthly_cap_usd is None  # A cap counts a request from its commit.
        runtime.writer.commit(decided.records, may_linger=uncapped).add_done_callback(finish)
        return decided, Logged(runtime.writer, logged)

    async def _decide(self, requests: Sequence[Admitted]) -> list[Decided]:
        remembered = await self._runtime.cache.read([key for each in requests for key in each.conversation.keys])
        for each in requests:
            each.conversation.steer(each.ask, each.live, remembered)
            if each.rejected:
                each.rejected.steer(each.ask)
            if each.reach:
                await keep_available(each.ask, each.reach, self._runtime.limits)
        results = [self._choose_soon(each.live, each.ask) for each in requests]
        return [await result for result in results]

    def _choose_soon(self, live: LiveTask, ask: Ask) -> asyncio.Future[Decided]:
        """Requests that arrive within a few turns of the event loop share one pass through the predictor."""
        if not self._undecided:
            gathered().add_done_callback(self._choose_waiting)
        _, asks, results = self._undecided.setdefault(id(live), (live, [], []))
        asks.append(ask)
        results.append(asyncio.get_running_loop().create_future())
        return results[-1]

    def _choose_waiting(self, _: object) -> None:
        batches, self._undecided = self._undecided, {}
        for live, asks, results in batches.values():
            try:
                for result, decided in zip(results, decide(live, asks, now=clock.now(), rng=self._rng), strict=True):
                    if not result.cancelled():
                        result.set_result(decided)
            except Exception as error:
                for result in results:
                    if not result.done():
                        result.set_exception(error)

    def _serve_unlogged(self, admitted: Admitted, decided: Decided) -> None:
        live = admitted.live
        decision = decided.decision = copy(decided.decision)  # A write that timed out may still be reading it.
        decision.audit, decided.to_try, decided.drafting = False, [], None
        if decision.reason != Reason.PINNED:
            predicted = {candidate.model_id: candidate.predicted for candidate in decision.candidates}
            chances = [predicted.get(model.pk, 0) for model in live.pool]
            safe = live.pool[safe_choice(live, admitted.ask.choosable, chances)]
            decided.ranking.sort(key=lambda model: model is not safe)
            decided.predicted, decision.model_id, decision.reason = predicted[safe.pk], safe.pk, Reason.LEARNER_FAULT
        self._runtime.count_unlogged(live, decision.created_at)


def service_of(scope: Any) -> DecisionService:
    """The service that the server's lifespan put into an ASGI scope."""
    service: DecisionService = scope["state"]["decisions"]
    return service
