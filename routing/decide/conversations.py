"""What earlier turns mean for a request: a tool loop stays, a warm prompt cache pulls, a regenerate climbs."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple
from uuid import UUID

import orjson

from routing import clock
from routing.decide.choose import Ask
from routing.ids import tag_of
from routing.models import Decision, LanguageModel
from routing.process.cache.machine import Entry
from routing.process.config_cache import Caller, LiveTask
from routing.prompts.messages import Message, continued_reply, last_reply, transcript
from routing.prompts.request import RouterRequest
from routing.prompts.tokens import MIN_CACHED_TOKENS

PROMPT_CACHE_S = 600  # Providers keep an idle prompt for five to ten minutes.
REQUEST_KEPT_S = 3600
TOOL_CALL_KEPT_S = 6 * 3600  # A tool may wait for a person's approval.


class LastRequest(NamedTuple):
    """What the next request of a conversation needs to know of the one before."""

    decision: str
    model_id: int  # The one that answered.
    routed: bool
    tokens: int  # What that model may now hold in its prompt cache.
    at: float
    turn: str | None = None  # This and the next two describe the first request of its tool loop.
    opening_tokens: int | None = None
    repeated: float = 0.0
    endpoint: str | None = None  # The one that answered, where the gateway made the call.

    @classmethod
    def ended_now(cls, decision: Decision, model_id: int, tokens: int, endpoint: str | None = None) -> LastRequest:
        opening = (
            (decision.turn or decision.id).hex,
            decision.opening_tokens or decision.input_tokens,
            decision.repeated,
        )
        return cls(decision.id.hex, model_id, decision.routed, tokens, clock.now().timestamp(), *opening, endpoint)


class Conversation:
    """One request's place in its conversation, which is known by its name, its last tool call, or its earlier text.

    `sees_replies` holds for the gateway, which so knows tool calls and what was delivered. `home` is the request that
    made the stored response or the signed reasoning that this one carries.
    """

    def __init__(
        self,
        caller: Caller,
        task_id: int,
        request: RouterRequest,
        *,
        sees_replies: bool,
        home: LastRequest | None = None,
    ) -> None:
        self._home = home
        self.warm = home and home.endpoint  # The endpoint that has seen the conversation so far.
        self._scope, self._request, messages = f"{caller.key.digest}:{task_id}", request, request.messages
        self._name, reply = request.conversation, last_reply(messages)
        self._named_key = named_key(caller, task_id, self._name) if self._name else None
        self._brings_results = continued_reply(messages) is not None or (
            request.held_by_provider and any(each.role == "tool" for each in messages[reply or 0 :])
        )
        self._earlier_keys: list[str] = []
        self._call_keys: list[str] = []
        if reply is not None and sees_replies:
            call_id = messages[reply].calls[0].id if messages[reply].calls else None
            self._earlier_keys = self._reply_keys(messages[:reply], call_id)
            self._call_keys = [] if call_id is None else self._earlier_keys[:]
        elif reply is not None and self._brings_results and not self._name:
            self._earlier_keys = [self._request_key(messages[:reply])]
        if self._named_key and (reply is not None or not request.has_history):
            self._earlier_keys.append(self._named_key)
        self._repeat_key = None
        if sees_replies and self._name and not request.stored_conversation:
            asked = repr(messages), repr(request.attachments), request.previous_response, *request.stored_items
            self._repeat_key = _key(self._scope, "same", self._name, *asked)
        self.in_tool_loop = self._brings_results

    def _request_key(self, messages: Sequence[Message]) -> str:
        return _key(self._scope, "request", self._request.user, transcript(messages))

    def _reply_keys(self, messages: Sequence[Message], call_id: str | None) -> list[str]:
        # Some servers number their calls from zero, and some clients rewrite their history. One of the two holds.
        by_call = [_key(self._scope, "call", call_id)] if call_id else []
        return [_key(self._scope, "after", self._name, call_id, *_outline(messages)), *by_call]

    @property
    def keys(self) -> list[str]:
        """What to look up in the shared cache."""
        return [*self._earlier_keys, *([self._repeat_key] if self._repeat_key and not self._request.retried else [])]

    def steer(self, ask: Ask, live: LiveTask, remembered: Mapping[str, bytes]) -> None:
        """`remembered` holds what the cache knows of `keys`."""
        # A client may add a message of its own after the results. Examples of tool calls in a prompt are never known.
        self.in_tool_loop = self._brings_results or any(key in remembered for key in self._call_keys)
        if self.in_tool_loop:
            ask.may_explore = False
        if not (remembered or self._home):
            return
        places = live.places
        if self._repeat_key and self._repeat_key in remembered:
            rejected = LastRequest(*orjson.loads(remembered[self._repeat_key]))
            ask.regenerates, ask.outdoes = UUID(rejected.decision), places.get(rejected.model_id)
            ask.may_explore = False
        known = (LastRequest(*orjson.loads(remembered[key])) for key in self._earlier_keys if key in remembered)
        # A name is shared by side requests, such as one for a title, while a stored response is exact.
        if (last := (self._request.previous_response and self._home) or next(known, self._home)) is None:
            return
        if self.in_tool_loop and tag_of(UUID(last.decision)).task_id == live.task.pk:
            ask.continues, ask.turn, ask.routed = UUID(last.decision), UUID(last.turn or last.decision), last.routed
            ask.opening_tokens, ask.repeated = last.opening_tokens, last.repeated
        elif self._home:
            last = self._home
        if (held := places.get(last.model_id)) is None or not ask.eligible[held]:
            return
        if self.in_tool_loop or self._home:
            ask.stays_on, ask.routed, ask.may_explore, self.warm = held, last.routed, False, last.endpoint
        elif clock.now().timestamp() - last.at < PROMPT_CACHE_S:
            self.warm = last.endpoint
            if not (self._name or _worth_a_cache(last, live.pool)):
                return
            lost = live.pool[held].prices.cache_saving_usd(min(last.tokens, ask.input_tokens))
            ask.held_by = held
            ask.surcharge_usd = [0.0 if at == held else lost for at in range(len(live.pool))]
            if not self._name and 0 < live.task.rollout < 1:  # With no name, each turn would draw its side anew.
                ask.routed = last.routed
            ask.may_explore = False

    def request_entries(self, last: LastRequest) -> list[Entry]:
        """What to remember of a request whose reply is not seen. Any may turn out to have called tools."""
        with_tools = "supports_tools" in self._request.needs
        if self._named_key:
            return entries_for(last, {self._named_key: TOOL_CALL_KEPT_S if with_tools else REQUEST_KEPT_S})
        if not self._request.has_history:
            return []
        key = self._request_key(self._request.messages)
        return entries_for(last, {key: TOOL_CALL_KEPT_S if with_tools else PROMPT_CACHE_S})

    def reply_entries(
        self, last: LastRequest, model: LanguageModel, pool: Sequence[LanguageModel], call_id: str | None
    ) -> list[Entry]:
        """What to remember of a delivered reply. `call_id` is that of its first tool call, if it has one."""
        kept = {key: REQUEST_KEPT_S for key in (self._named_key, self._repeat_key) if key}
        if call_id is not None:
            kept |= dict.fromkeys(self._reply_keys(self._request.messages, call_id), TOOL_CALL_KEPT_S)
        elif _worth_a_cache(last, pool) or len(model.endpoints) > 1:
            kept |= dict.fromkeys(self._reply_keys(self._request.messages, None), PROMPT_CACHE_S)
        return entries_for(last, kept)


def _outline(messages: Sequence[Message]) -> list[str]:
    """Tells conversations apart without an agent's older steps, which are nearly all of its text."""
    spoken = [each.text for each in messages[:-2] if each.role != "tool" and not each.calls]
    return [str(len(messages)), *spoken, transcript(messages[-2:])]


def _worth_a_cache(last: LastRequest, pool: Sequence[LanguageModel]) -> bool:
    return last.tokens >= MIN_CACHED_TOKENS and any(model.prices.discounts_cache for model in pool)


def named_key(caller: Caller, task_id: int, name: str) -> str:
    return _key(f"{caller.key.digest}:{task_id}", "name", name)


def entries_for(last: LastRequest, kept_s: Mapping[str, int]) -> list[Entry]:
    return [(key, orjson.dumps(list(last)), seconds) for key, seconds in kept_s.items()]


def _key(*parts: str | None) -> str:
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]
