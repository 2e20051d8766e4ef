"""A request whose first reply is a draft: it is read, and then kept or replaced."""

import asyncio
import time
from dataclasses import dataclass, field
from math import nan

import numpy as np

from routing.decide.choose import Ask
from routing.engine.cascade.drafts import NOBODY
from routing.engine.cascade.review import Drafting, Review, review, saving
from routing.engine.cascade.stages import VERIFIER
from routing.gateway.calls import Calls
from routing.gateway.drafts import draft_of
from routing.gateway.relay import Forward, Relay
from routing.gateway.verifier import verdict_on
from routing.models import LanguageModel
from routing.models.reading import Ending, Reading
from routing.prompts.answers import final_answer

PARTNER_WAIT_S = 5.0  # After the lead's draft is whole, or as long again as that took.


@dataclass(slots=True)
class Cascade:
    calls: Calls
    ask: Ask
    drafting: Drafting
    drafts: list[Relay] = field(default_factory=list)  # The lead's, then any partner's.
    _reading: Reading = field(default_factory=Reading)
    _review: Review | None = None

    async def answer(self, ranking: list[LanguageModel], forward: Forward) -> Relay | None:
        """As `Calls.answer`. A stream is held back only where something may come of reading it."""
        pool, aid, began = self.calls.live.pool, int(self.drafting.aid[0]), time.monotonic()
        held = aid != NOBODY or bool(self.drafting.may_replace[0])
        beside = asyncio.create_task(self._draft(pool[aid], None)) if aid >= 0 else None
        try:
            lead = await self._draft(ranking[0], None if held else forward)
            whole_at = time.monotonic()
            if beside:
                await asyncio.wait([beside], timeout=max(PARTNER_WAIT_S, whole_at - began))
        finally:
            if beside and beside.cancel():
                await asyncio.wait([beside])
        partner = beside.result() if beside and not beside.cancelled() else None
        if lead is None:
            return await self._without_lead(ranking[1:], partner, forward)
        if lead.failure or lead.reply.tool_calls:
            return lead
        self.drafts = [lead, partner] if partner else [lead]
        chosen = self._read(partner, await verdict_on(lead, self.ask, self.calls) if aid == VERIFIER else nan)
        relay = next((each for each in self.drafts if each.endpoint.model is chosen), None)
        kept = Ending.KEPT if self.drafting.may_replace[0] else Ending.WATCHED
        self._reading = self._reading._replace(ending=kept if relay is lead else Ending.REPLACED)
        relay = relay or await self.calls.call(chosen, forward)
        ending = self._reading.ending if relay else Ending.UNREPLACED
        added_s = ((relay and relay.first_sent_at) or time.monotonic()) - whole_at if held else 0
        self._reading = self._reading._replace(ending=ending, added_ms=1000 * added_s)
        return relay or max(self.drafts, key=lambda each: self._predicted(each.endpoint.model))

    async def _draft(self, model: LanguageModel, forward: Forward | None) -> Relay | None:
        if relay := await self.calls.call(model, forward, logprobs=True):
            relay.purpose = "draft"
        return relay

    async def _without_lead(
        self, ranking: list[LanguageModel], partner: Relay | None, forward: Forward
    ) -> Relay | None:
        """The usual fallback, in which the partner's reply stands where that model does."""
        if partner is None:
            return await self.calls.answer(ranking, forward)
        relay = await self.calls.answer(ranking[: ranking.index(partner.endpoint.model)], forward)
        return relay if relay and (relay.forwarded or not relay.flaw) else partner

    def _read(self, partner: Relay | None, verdict: float) -> LanguageModel:
        pool, pattern, lead = self.calls.live.pool, self.calls.live.task.answer_pattern, self.drafts[0]
        agree = len({final_answer(each.reply.content, pattern) for each in self.drafts}) == 1 if partner else nan
        reading = Reading(draft_of(lead, pattern), draft_of(partner, pattern), agree, verdict)
        places = [pool.index(each.endpoint.model) if each else NOBODY for each in (lead, partner)]
        found = self._review = review(self.drafting, reading.as_drafts(np.array([places])))
        predicted, rival = [*found.predicted[0].tolist(), nan], int(found.rival[0])
        self._reading = reading._replace(
            lead=reading.lead._replace(predicted=predicted[places[0]]),
            partner=reading.partner._replace(predicted=predicted[places[1]]),
            rival_id=0 if rival == NOBODY else pool[rival].pk,
            rival_predicted=predicted[rival],
        )
        return pool[int(found.model[0])]

    def _predicted(self, model: LanguageModel) -> float:
        assert self._review
        return float(self._review.predicted[0, self.calls.live.pool.index(model)])

    def reading(self, delivered: LanguageModel, spent_usd: float) -> Reading | None:
        """For the log. `spent_usd` is for all of the request's calls."""
        if (found := self._review) is None:
            return None
        lead, pool = self.drafts[0], self.calls.live.pool
        first, last = (np.array([pool.index(each)]) for each in (lead.endpoint.model, delivered))
        gained, error = saving(self.drafting, found, first, last)
        return self._reading._replace(
            predicted=self._predicted(delivered),
            doubt=float(found.doubt[0, last[0]]),
            saving_usd=float(gained[0]) - (spent_usd - lead.as_further_call().cost_usd),
            saving_error_usd=float(error[0]),
        )

    def to_judge(self, delivered: LanguageModel) -> int | None:
        """The model whose replaced draft the judge is to read."""
        lead = self.drafts[0].endpoint.model if self.drafts else delivered
        return lead.pk if self.drafting.judged[0] and lead is not delivered else None
