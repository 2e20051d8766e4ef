"""One decided request: its calls down the ranking until a model answers, and the outcome that is logged."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import Any
from urllib.parse import quote

from routing import clock
from routing.decide.choose import Decided
from routing.decide.conversations import Conversation, LastRequest
from routing.decide.eligibility import all_busy
from routing.engine.costs import Tokens
from routing.gateway.protocols.chat import ChatRequest
from routing.gateway.relay import Relay
from routing.http.asgi import Send, send_json, send_refusal
from routing.log.outcomes import outcome_records
from routing.models import ApiKey, LanguageModel, Outcome, TrialRequest
from routing.process.config_cache import LiveTask
from routing.process.runtime import Runtime
from routing.upstream.client import Endpoint, Endpoints
from routing.upstream.failures import Failure, Fault
from routing.upstream.replies import TokenCounts
from routing.upstream.sse import write_json

logger = logging.getLogger(__name__)

MAX_TRIAL_BYTES = 2**21
_PRINTABLE = "".join(map(chr, range(32, 127)))


@dataclass(slots=True)
class Fallback:
    runtime: Runtime
    endpoints: Endpoints
    key: ApiKey
    live: LiveTask
    chat: ChatRequest
    conversation: Conversation
    decided: Decided
    decision_logged: asyncio.Future[None]
    began: float  # time.monotonic()
    _failures: list[tuple[LanguageModel, Failure]] = field(default_factory=list)
    _relay: Relay | None = None  # The call that is open, or that the client's answer came from.

    async def run(self, to_client: Send) -> None:
        """Cancelling it hangs up on the endpoint, and logs what was used until then."""

        async def send(message: Mapping[str, Any]) -> None:
            await self.decision_logged
            await to_client(message)

        try:
            await self._try_models(send)
        finally:
            logged = self._log_outcome()
        if logged:
            await asyncio.wait([logged])
        if self._relay is None:
            await self._refuse(send)
        elif self._relay.answer.finished:
            await self._relay.end()
        else:
            await self._relay.break_off(self._summary(self._failures[-1][1], self._failures[-1:]))

    async def _try_models(self, send: Send) -> None:
        for model in self.decided.ranking:
            if not self.runtime.limits.has_room(model):  # It has filled up since the decision.
                continue
            endpoint = self.endpoints[model]
            request = self.chat.request
            expected = partial(self.live.expected_input, model, request.input_tokens, request.repeated)
            relay = self._relay = Relay(endpoint, self.chat, send, self._headers(model), expected)
            try:
                await self._call(relay)
            except Failure as failure:
                self._note(endpoint, failure)
                if relay.started:
                    return
                self._relay = None
                # A fallback may refuse a tool loop that is not its own, which is no mistake of the client's.
                if failure.fault.value.falls_back or (self.conversation.in_tool_loop and len(self._failures) > 1):
                    continue
            else:
                endpoint.breaker.answered()
            return

    async def _call(self, relay: Relay) -> None:
        model = relay.endpoint.model
        relay.endpoint.breaker.calling()
        self.runtime.limits.count_call(model, 1)
        try:
            await relay.receive(lambda: self._remember(relay))
        finally:
            self.runtime.limits.count_call(model, -1)

    def _note(self, endpoint: Endpoint, failure: Failure) -> None:
        self._failures.append((endpoint.model, failure))
        if failure.fault.value.blames_model and endpoint.breaker.failed(failure.retry_after_s):
            logger.warning("The model %s is rested: %s", endpoint.model.name, failure.message)

    async def _remember(self, relay: Relay) -> None:
        await self.decision_logged  # A client that leaves during this wait has had no answer.
        model, tokens = relay.endpoint.model, self.chat.request.input_tokens + int(relay.usage.tokens.output)
        last = LastRequest.ended_now(self.decided.decision, model.pk, tokens)
        await self.runtime.cache.write(self.conversation.reply_entries(last, self.live.pool, relay.answer.call_id))

    def _headers(self, model: LanguageModel) -> dict[str, str]:
        decision = str(self.decided.decision.id)
        return {"x-slar-decision": decision, "x-request-id": decision, "x-slar-model": quote(model.name, _PRINTABLE)}

    def _verdict(self) -> tuple[LanguageModel, Failure]:
        """The failure that the client hears of, when no model has answered."""
        if self._failures[-1][1].fault is Fault.CLIENT and not self.conversation.in_tool_loop:
            return self._failures[-1]
        return next((each for each in self._failures if each[1].fault.value.blames_model), self._failures[0])

    def _summary(self, failure: Failure, failures: list[tuple[LanguageModel, Failure]]) -> dict[str, Any]:
        if not failure.fault.value.blames_model:
            return failure.error
        causes = "; ".join(f"{model.name}: {each.message}" for model, each in failures)
        return failure.error | {"message": f"No model gave a whole answer. {causes}"}

    async def _refuse(self, send: Send) -> None:
        if not self._failures:
            await send_refusal(send, all_busy())
            return
        model, failure = self._verdict()
        headers = self._headers(model)
        if len(self._failures) > 1:  # We have retried already, and an SDK's retries would multiply ours.
            headers["x-should-retry"] = "false"
        if failure.retry_after_s is not None:
            headers["retry-after"] = str(ceil(failure.retry_after_s))
        await send_json(send, failure.status, {"error": self._summary(failure, self._failures)}, headers)

    def _outcome(self) -> tuple[Outcome, LanguageModel]:
        relay, blamed = self._relay, [model.pk for model, each in self._failures if each.fault.value.blames_model]
        if relay:
            model, usage = relay.endpoint.model, relay.usage
            failed = model.pk in blamed
        elif self._failures:
            (model, failure), usage = self._verdict(), TokenCounts(Tokens(0, 0))
            failed = failure.fault.value.blames_model
        else:
            model, usage, failed = self.decided.ranking[0], TokenCounts(Tokens(0, 0)), False
        delivered = relay and relay.answer.finished and not self.decision_logged.cancelled()
        first_content_at = relay.first_content_at if relay and not self.decision_logged.cancelled() else None
        outcome = Outcome(
            decision_id=self.decided.decision.id,
            reported_at=clock.now(),
            model_id=model.pk,
            failed=failed,
            abandoned=not (failed or delivered),
            failed_models=blamed,
            called_tools=bool(relay and relay.answer.call_id is not None),
            input_tokens=int(usage.tokens.input),
            output_tokens=int(usage.tokens.output),
            cached_tokens=int(usage.tokens.cached),
            cache_write_tokens=int(usage.tokens.written),
            usage_estimated=usage.estimated,
            latency_ms=1000 * (time.monotonic() - self.began),
            first_token_ms=first_content_at and 1000 * (first_content_at - self.began),
        )
        return outcome, model

    def _trial_request(self, answered: LanguageModel) -> list[TrialRequest]:
        decision, model_ids = self.decided.decision, [pk for pk in self.decided.to_try if pk != answered.pk]
        body = write_json(repeatable) if (repeatable := self.chat.repeatable) else b""
        if not (model_ids and 0 < len(body) <= MAX_TRIAL_BYTES):
            return []
        about = {"decision_id": decision.id, "task_id": decision.task_id, "created_at": decision.created_at}
        return [TrialRequest(body=body, model_ids=model_ids, **about)]

    def _log_outcome(self) -> asyncio.Future[None] | None:
        """Returns the commit if the client should wait for it: a capped key's next request must see this cost."""
        outcome, model = self._outcome()
        response = self._relay.answer.text if self._relay and outcome.delivered else None
        records = outcome_records(outcome, self.live.task, model, response)
        if self.decided.to_try and outcome.delivered:
            records += self._trial_request(model)
        if self.key.monthly_cap_usd is None:
            self.runtime.writer.commit_soon(records)
            return None

        def charge(commit: asyncio.Future[None]) -> None:
            commit.exception()  # An outcome that could not be stored has cost the same.
            self.runtime.limits.charge(self.key, (outcome.cost_usd or 0) - self.decided.cost_usd)

        logged = self.runtime.writer.commit(records)
        logged.add_done_callback(charge)
        return logged
