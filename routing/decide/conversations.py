"""What earlier turns mean for a request: a tool loop stays, a warm prompt cache pulls, a regenerate climbs."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

import orjson

from routing import clock
from routing.decide.choose import Ask
from routing.models import LanguageModel
from routing.process.cache.machine import Entry
from routing.process.config_cache import Caller, LiveTask
from routing.prompts import call_id_of, text_of

PROMPT_CACHE_S = 600  # Providers keep an idle prompt for five to ten minutes.
MIN_CACHED_TOKENS = 1024  # Few of them cache a shorter one.
TURN_KEPT_S = 3600
TOOL_CALL_KEPT_S = 6 * 3600  # A tool may wait for a person's approval.

Messages = Sequence[Mapping[str, Any]]


class Turn(NamedTuple):
    decision: str
    model_id: int  # The one that answered.
    routed: bool
    tokens: int  # What that model may now hold in its prompt cache.
    at: float

    @classmethod
    def ended_now(cls, decision_id: UUID, model: LanguageModel, *, routed: bool, tokens: int) -> "Turn":
        return cls(decision_id.hex, model.pk, routed, tokens, clock.now().timestamp())


class Conversation:
    """One request's place in its conversation, which is known by its name, its last tool call, or its earlier text."""

    def __init__(self, caller: Caller, task_id: int, name: str | None, messages: Messages = ()) -> None:
        self._scope = f"{caller.key.digest}:{task_id}"
        self._name, self._messages = name, messages
        replies = (at for at in reversed(range(len(messages))) if messages[at].get("role") == "assistant")
        self._last_reply = next(replies, None)
        self._open_call = None if self._last_reply is None else call_id_of(messages[self._last_reply])
        self._named_key = self._key("name", name) if name else None
        may_continue = not messages or self._last_reply is not None
        self._earlier_keys = [self._named_key] if self._named_key and may_continue else []
        self._repeat_key: str | None = None
        self._retried = False

    def _key(self, *parts: str | None) -> str:
        return sha256("\0".join([self._scope, *map(str, parts)]).encode(errors="replace")).hexdigest()[:32]

    def _answer_keys(self, text: str, call_id: str | None) -> list[str]:
        # Some servers number their calls from zero, and some clients rewrite their history. One of the two holds.
        return [self._key("after", call_id, text), *([self._key("call", call_id)] if call_id else [])]

    def follow_answers(self, *, retried: bool) -> None:
        """For the gateway, which sees the answers, and so knows tool calls and what was delivered."""
        if self._last_reply is not None:
            self._earlier_keys[:0] = self._answer_keys(text_of(self._messages[: self._last_reply]), self._open_call)
        if self._name:
            digest = sha256(orjson.dumps(self._messages, option=orjson.OPT_SORT_KEYS)).hexdigest()
            self._repeat_key = self._key("same", self._name, digest)
        self._retried = retried

    @property
    def in_tool_loop(self) -> bool:
        return self._open_call is not None

    @property
    def keys(self) -> list[str]:
        """What to look up in the shared cache."""
        return [*self._earlier_keys, *([self._repeat_key] if self._repeat_key and not self._retried else [])]

    def steer(self, ask: Ask, live: LiveTask, remembered: Mapping[str, bytes]) -> None:
        """`remembered` holds what the cache knows of `keys`."""
        if self.in_tool_loop:
            ask.may_explore = False
        if not remembered:
            return
        places = {model.pk: at for at, model in enumerate(live.pool)}
        if self._repeat_key and self._repeat_key in remembered:
            rejected = Turn(*orjson.loads(remembered[self._repeat_key]))
            ask.regenerates, ask.outdoes = UUID(rejected.decision), places.get(rejected.model_id)
            ask.may_explore = False
        last = next((Turn(*orjson.loads(remembered[key])) for key in self._earlier_keys if key in remembered), None)
        if last is None or (held := places.get(last.model_id)) is None or not ask.eligible[held]:
            return
        if self.in_tool_loop:
            ask.stays_on, ask.routed = held, last.routed
        elif clock.now().timestamp() - last.at < PROMPT_CACHE_S:
            lost = live.pool[held].cache_saving_usd(min(last.tokens, ask.input_tokens))
            ask.surcharge_usd = [0.0 if at == held else lost for at in range(len(live.pool))]
            if not self._name and 0 < live.task.rollout < 1:  # With no name, each turn would draw its side anew.
                ask.routed = last.routed
            ask.may_explore = False

    def entries(self, turn: Turn) -> list[Entry]:
        """What to remember of a turn whose answer was not seen."""
        return [(self._named_key, orjson.dumps(list(turn)), TURN_KEPT_S)] if self._named_key else []

    def answer_entries(self, turn: Turn, model: LanguageModel, text: str, call_id: str | None) -> list[Entry]:
        """What to remember of a delivered answer to the messages whose text is `text`."""
        kept = {self._repeat_key: TURN_KEPT_S} if self._repeat_key else {}
        if call_id or (turn.tokens >= MIN_CACHED_TOKENS and model.cache_saving_usd(turn.tokens)):
            kept |= dict.fromkeys(self._answer_keys(text, call_id), TOOL_CALL_KEPT_S if call_id else PROMPT_CACHE_S)
        return self.entries(turn) + [(key, orjson.dumps(list(turn)), kept_s) for key, kept_s in kept.items()]
