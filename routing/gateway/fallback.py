"""One decided request: the reply that its client gets, what is remembered of it, and the outcome that is logged."""

import asyncio
import time
from dataclasses import dataclass, field
from math import ceil

from django.db import models

from routing import clock
from routing.decide.bindings import Homes, binding_records, cache_entries, homes_of
from routing.decide.choose import Decided
from routing.decide.conversations import LastRequest
from routing.decide.eligibility import all_busy
from routing.decide.service import Admitted, Logged
from routing.engine.costs import Tokens
from routing.gateway.blame import assign_blame, failure_to_report
from routing.gateway.call_errors import error_records
from routing.gateway.calls import Calls
from routing.gateway.cascade import Cascade
from routing.gateway.line import Line
from routing.gateway.relay import Relay
from routing.log.outcomes import outcome_records
from routing.models import LanguageModel, Outcome, TrialRequest
from routing.process.runtime import Runtime
from routing.upstream.documents import write_body
from routing.upstream.failures import Failure
from routing.upstream.replies import TokenCounts

MAX_TRIAL_BYTES = 2**21


@dataclass(slots=True)
class Fallback:
    runtime: Runtime
    admitted: Admitted
    decided: Decided
    decision_logged: Logged
    calls: Calls
    line: Line
    began: float  # time.monotonic()
    _relay: Relay | None = None  # The call that the client's reply comes from.
    _cascade: Cascade | None = None
    _remembered: set[bool] = field(default_factory=set)  # While it was unfinished, and once it was finished.
    _homes: Homes = field(default_factory=dict)  # Of the finished reply.

    async def run(self) -> None:
        """Cancelling it hangs up on the endpoints, and logs what was used until then."""
        self.line.name(self.decided.ranking[0])
        if self.calls.asked.streams:
            self.line.keep_alive()
        try:
            await self._serve()
        finally:
            self.line.close()

    async def _serve(self) -> None:
        rest = b""
        try:
            if drafting := self.decided.drafting:
                self._cascade = Cascade(self.calls, self.admitted.ask, drafting)
            relay = self._relay = await (self._cascade or self.calls).answer(self.decided.ranking, self._forward)
            if len(self.calls.made) > 1 or relay is None or relay.flaw:
                await assign_blame(self.calls, relay, tied=self._tied)
            if relay:
                await self._remember(relay)
                rest = relay.take_unsent()
        finally:
            logged = self._log_outcome()
        if logged:
            await asyncio.wait([logged])
        if relay is None:
            await self._refuse()
        elif relay.failure:
            await self.line.fail(relay.failure.status, _summary(relay.failure, [relay]), {}, rest)
        else:
            await relay.deliver(self.line, rest)

    @property
    def _tied(self) -> bool:
        return self.admitted.conversation.in_tool_loop or self.admitted.request.is_bound

    async def _forward(self, relay: Relay) -> None:
        self._relay = relay
        if relay.first_sent_at is None or relay.reply.finished:
            await self._remember(relay)
        await self.line.stream(relay.take_unsent(), more=True)

    def _last_request(self, relay: Relay) -> LastRequest:
        endpoint, tokens = relay.endpoint, self.admitted.request.input_tokens + int(relay.usage.tokens.output)
        return LastRequest.ended_now(self.decided.decision, endpoint.model.pk, tokens, endpoint.name)

    async def _remember(self, relay: Relay) -> None:
        """Before the client can act on what it is about to get."""
        await self.decision_logged  # A client that leaves during this wait has had no answer.
        admitted, reply = self.admitted, relay.reply
        if reply.finished in self._remembered or not (reply.finished or self.calls.asked.body.get("background")):
            return
        self._remembered.add(reply.finished)
        last = self._last_request(relay)
        entries = cache_entries(homes := homes_of(admitted.key, admitted.request, reply, last))
        if reply.finished:
            self._homes = homes
            entries += admitted.conversation.reply_entries(
                last, relay.endpoint.model, admitted.live.pool, reply.call_id
            )
        if entries:
            await self.runtime.cache.write(entries)

    async def _refuse(self) -> None:
        if not (made := self.calls.made):
            busy = all_busy()
            await self.line.fail(busy.status, busy.body["error"], busy.headers)
            return
        told = failure_to_report(made, tied=self._tied)
        assert told.failure
        self.line.name(told.endpoint.model)
        # We have retried already, and an SDK's retries would multiply ours.
        headers = {"x-should-retry": "false"} if len(made) > 1 else {}
        if told.failure.retry_after_s is not None:
            headers["retry-after"] = str(ceil(told.failure.retry_after_s))
        await self.line.fail(told.failure.status, _summary(told.failure, made), headers)

    def _reported_call(self) -> Relay | None:
        """The one that the outcome is about: the reply's, or the one that the client left, or the one it hears of."""
        if self._relay or not (made := self.calls.made):
            return self._relay
        return failure_to_report(made, tied=self._tied) if all(each.failure for each in made) else made[-1]

    def _outcome(self, relay: Relay | None, model: LanguageModel) -> Outcome:
        usage, made = relay.usage if relay else TokenCounts(Tokens(0, 0)), self.calls.made
        failed = bool(relay and relay.failure and (relay.blamed or relay.forwarded))
        sent = self._relay if not self.decision_logged.done.cancelled() else None
        first_sent_at = sent.first_sent_at if sent else None
        further = [each.as_further_call() for each in made + self.calls.checks if each is not relay] + self.calls.paid
        return Outcome(
            decision_id=self.decided.decision.id,
            reported_at=clock.now(),
            model_id=model.pk,
            failed=failed,
            abandoned=not (failed or (sent and sent.reply.finished)),
            failed_models=list({each.endpoint.model.pk: None for each in made if each.blamed}),
            called_tools=bool(sent and sent.reply.call_id is not None),
            input_tokens=int(usage.tokens.input),
            output_tokens=int(usage.tokens.output),
            cached_tokens=int(usage.tokens.cached),
            cache_write_tokens=int(usage.tokens.written),
            cache_write_lifetimes=usage.lifetimes,
            usage_estimated=usage.estimated,
            stored_further_calls=[call.as_json() for call in further if any(call.tokens)] or None,
            latency_ms=1000 * (time.monotonic() - self.began),
            first_token_ms=first_sent_at and 1000 * (first_sent_at - self.began),
        )

    def _trial_request(self, answered: LanguageModel) -> list[TrialRequest]:
        asked, decision = self.calls.asked, self.decided.decision
        drafted = [each.endpoint.model.pk for each in self._cascade.drafts] if self._cascade else []
        model_ids = [pk for pk in self.decided.to_try if pk not in (answered.pk, *drafted)]
        to_judge = self._cascade.to_judge(answered) if self._cascade else None
        if not (model_ids or to_judge) or asked.acts or asked.request.is_bound:
            return []
        if len(body := b"".join(write_body(asked.protocol.repeatable(asked.call.body)))) > MAX_TRIAL_BYTES:
            return []
        about = {"decision_id": decision.id, "task_id": decision.task_id, "created_at": decision.created_at}
        about |= {"model_ids": model_ids, "draft_model_id": to_judge}
        return [TrialRequest(body=body, protocol=asked.protocol.name, headers=asked.call.headers, **about)]

    def _records(self) -> tuple[Outcome, list[models.Model]]:
        admitted, relay = self.admitted, self._reported_call()
        model = relay.endpoint.model if relay else self.decided.ranking[0]
        outcome = self._outcome(relay, model)
        response = relay.reply.text if relay and outcome.delivered and not relay.reply.pending else None
        cascade = self._cascade if outcome.delivered else None
        unsent = (
            [(each.endpoint.model.pk, each.reply.text) for each in cascade.drafts if each is not relay]
            if cascade
            else ()
        )
        records = outcome_records(outcome, admitted.live.task, model, response, unsent)
        if cascade and (reading := cascade.reading(model, (outcome.cost_usd or 0) + outcome.further_usd)):
            outcome.packed_reading = reading.packed()
        if (self.decided.to_try or cascade) and outcome.delivered:
            records += self._trial_request(model)
        if (sent := self._relay) and not sent.reply.finished:  # Its client may go on from what it has had.
            self._homes = homes_of(admitted.key, admitted.request, sent.reply, self._last_request(sent))
        records += binding_records(self._homes, outcome.reported_at)
        return outcome, [*records, *error_records(self.calls.made, admitted.request.messages)]

    def _log_outcome(self) -> asyncio.Future[None] | None:
        """Returns the commit if the client should wait for it.

        A capped key's next request must see this cost, and one that replaces this reply must see whose it was.
        """
        (outcome, records), key = self._records(), self.admitted.key
        if key.monthly_cap_usd is None and len(self.calls.made) < 2:
            self.runtime.writer.commit_soon(records)
            return None
        limits, more_usd = self.runtime.limits, (outcome.cost_usd or 0) + outcome.further_usd - self.decided.cost_usd

        def charge(commit: asyncio.Future[None]) -> None:
            commit.exception()  # An outcome that could not be stored has cost the same.
            limits.charge(key, more_usd, self.decided.decision.task_id)

        logged = self.runtime.writer.commit(records)
        logged.add_done_callback(charge)
        return logged


def _summary(failure: Failure, failed: list[Relay]) -> dict[str, object]:
    if not failure.fault.value.blames_model:
        return failure.error
    causes = "; ".join(f"{each.endpoint.model.name}: {each.failure.message}" for each in failed if each.failure)
    return failure.error | {"message": f"No model gave a whole answer. {causes}"}
