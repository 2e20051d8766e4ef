"""The calls that one request makes: through a model's endpoints, and down the ranking until a reply is usable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from routing.decide.eligibility import Reach
from routing.gateway.relay import Forward, Relay
from routing.gateway.request import GatewayRequest
from routing.models import LanguageModel
from routing.models.further_call import FurtherCall
from routing.process.config_cache import LiveTask
from routing.process.limits import Limits
from routing.upstream.client import Call, Endpoint
from routing.upstream.endpoints import Endpoints, next_endpoint
from routing.upstream.failures import Failure, Fault
from routing.upstream.flaws import ending_flaw, flaw_in

MAX_DECLINING_MODELS = 3  # Once this many have refused a request or botched it, the fault is taken to be its own.


@dataclass(slots=True)
class Calls:
    endpoints: Endpoints
    reach: Reach
    limits: Limits
    live: LiveTask
    asked: GatewayRequest
    reply_id: str
    warm: str | None  # The endpoint that has seen the conversation.
    on_call: Callable[[LanguageModel], None]
    made: list[Relay] = field(default_factory=list)  # In order, open ones too.
    checks: list[Relay] = field(default_factory=list)  # Calls with other bodies that the request pays for.
    paid: list[FurtherCall] = field(default_factory=list)  # And those that were no relay.

    async def answer(self, ranking: Sequence[LanguageModel], forward: Forward | None) -> Relay | None:
        """The first usable reply, or a forwarded stream that broke, or else the last flawed reply."""
        untried = list(ranking)
        while model := self._next_model(untried):
            untried.remove(model)
            if relay := await self.call(model, forward):
                return relay
            if any(each.flaw for each in self.made) and self.asked.acts:
                break
        return next((each for each in reversed(self.made) if each.flaw), None)

    def _next_model(self, untried: list[LanguageModel]) -> LanguageModel | None:
        """After a refusal, another account is less likely to share its cause. The last try is the safe model's."""
        declining = [each.endpoint for each in self.made if each.declined]
        if not (declining and untried):
            return next(iter(untried), None)
        tries_left = MAX_DECLINING_MODELS - len({each.model.pk for each in declining})
        if tries_left <= 0:
            return None
        if (safe := self.live.pool[self.live.terms.safe]) in untried and (tries_left == 1 or safe is untried[0]):
            return safe
        refusing = {each.endpoint.address.account for each in self.made if each.declined and each.failure}
        elsewhere = (
            model for model in untried if any(each.address.account not in refusing for each in self._of(model))
        )
        return next(elsewhere, untried[0])

    def _of(self, model: LanguageModel) -> Sequence[Endpoint]:
        return self.reach[self.live.places[model.id]]

    async def call(
        self, model: LanguageModel, forward: Forward | None = None, *, logprobs: bool = False
    ) -> Relay | None:
        """One model's usable reply, from any of its endpoints that has room. Several may run at once.

        Without `forward` the reply is held, a stream too. With it, a stream that broke after it began is returned.
        """
        untried, refused_before = list(self._of(model)), any(each.declined for each in self.made)
        while endpoint := next_endpoint([*filter(self.limits.has_room, untried)], self.limits.open_calls, self.warm):
            untried.remove(endpoint)
            relay = (
                await self._call_asking(endpoint, forward)
                if logprobs
                else await self._call(endpoint, self.asked.call, forward)
            )
            if relay.forwarded or not (relay.failure or relay.flaw):
                return relay
            if relay.declined:  # One more endpoint tells whether it was the account. A file may be at any of them.
                if refused_before and not self.asked.request.is_bound:
                    break
                refused_before = True
            untried = [each for each in untried if not each.breaker.resting]
            if relay.flaw and (relay.reply.begun or self.asked.acts):  # That is the model's doing, wherever it runs.
                break
        return None

    async def _call_asking(self, endpoint: Endpoint, forward: Forward | None) -> Relay:
        """For log probabilities, until the endpoint has shown that it answers only without."""
        plain = self.asked.call
        if endpoint.quirks.logprobs and (body := plain.protocol.with_logprobs(plain.body)) != plain.body:
            relay = await self._call(endpoint, replace(plain, body=body), forward)
            if not (relay.failure and relay.failure.fault is Fault.REFUSED) or relay.forwarded:
                return relay
            self.made.remove(relay)
            relay = await self._call(endpoint, plain, forward)
            endpoint.quirks.logprobs = relay.failure is not None
            return relay
        return await self._call(endpoint, plain, forward)

    async def _call(self, endpoint: Endpoint, call: Call, forward: Forward | None) -> Relay:
        asked, request = self.asked, self.asked.request
        expected = partial(self.live.expected_input, endpoint.model, request.input_tokens, request.repeated)
        relay = Relay(endpoint, call, asked.protocol.reply(asked.body, self.reply_id), expected)
        self.made.append(relay)
        self.on_call(endpoint.model)
        try:
            with self.limits.calling(endpoint):
                await self._receive(relay, forward)
        except Failure as failure:
            relay.failure, relay.blamed = failure.bare(), failure.fault.value.blames_model
            relay.lasting = failure.fault is Fault.MISCONFIGURED and endpoint.breaker.resting
            return relay
        shape = asked.protocol.format_of(asked.body)
        relay.flaw = ending_flaw(relay.reply) if relay.forwarded else flaw_in(relay.reply, shape)
        if relay.reply.begun or not relay.flaw:
            endpoint.breaker.answered()
        return relay

    async def _receive(self, relay: Relay, forward: Forward | None) -> None:
        try:
            await relay.receive(forward)
        except Failure as failure:
            if failure.own_status == 404 and self.asked.request.is_bound:  # It may lack only what the request names.
                failure.fault = Fault.REFUSED
            raise
