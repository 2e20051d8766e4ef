"""What works only where it was made goes back there: stored responses and conversations, files, signed reasoning.

Each is remembered in the shared cache, which the next request finds at once, and in the database, which lasts.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

import orjson

from routing import clock
from routing.decide.conversations import REQUEST_KEPT_S, LastRequest
from routing.http.errors import Refusal
from routing.log.database_threads import StoreUnavailable
from routing.models import ApiKey
from routing.models.address import account_in
from routing.models.binding import Binding
from routing.process.cache.machine import Entry
from routing.process.runtime import Runtime
from routing.prompts.request import RouterRequest
from routing.upstream.replies import ModelReply

MAX_MARKS = 20  # Of one kind, in one request or reply: the latest.


class Home(NamedTuple):
    """Where something was made, and by whom."""

    key_id: int
    last: LastRequest
    stored_as: str | None = None  # For a response: the provider's id,
    follows: str | None = None  # and the response that it continues.

    @property
    def account(self) -> str | None:
        return self.last.endpoint and account_in(self.last.endpoint)

    def as_json(self) -> list[Any]:
        return [self.key_id, list(self.last), self.stored_as, self.follows]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Home":
        return cls(stored[0], LastRequest(*stored[1]), *stored[2:])


class Bound(NamedTuple):
    home: Home | None = None  # Of the conversation, which stays on that model.
    account: str | None = None  # The only one that can serve the request.
    continues: bool = False  # The provider holds the earlier messages.


def _mark(kind: str, value: str) -> str:
    return sha256(f"{kind}:{value}".encode(errors="replace")).hexdigest()[:32]


def _marks(kind: str, values: Iterable[str | None]) -> list[str]:
    return [_mark(kind, value) for value in list(dict.fromkeys(filter(None, values)))[-MAX_MARKS:]]


async def _homes(runtime: Runtime, marks: Sequence[str], *, needed: bool) -> dict[str, Home]:
    """Raises StoreUnavailable only if an answer is `needed`."""
    found = {mark: orjson.loads(value) for mark, value in (await runtime.cache.read(marks)).items()}
    if missing := [UUID(mark) for mark in marks if mark not in found]:
        with suppress(*() if needed else (StoreUnavailable,)):
            rows = await runtime.query(lambda: list(Binding.objects.filter(pk__in=missing).values_list("pk", "facts")))
            found |= {pk.hex: facts for pk, facts in rows}
    return {mark: Home.from_json(facts) for mark, facts in found.items()}


def _not_found(kind: str, param: str | None) -> Refusal:
    message = f"{param or 'id'}: this key has no stored {kind} with that id."
    return Refusal(404, f"{kind}_not_found", message, param=param)


async def stored_response(runtime: Runtime, key: ApiKey, response_id: str, param: str | None = None) -> Home:
    """Raises Refusal, which is the same for another key's response as for none."""
    mark = _mark("response", response_id)
    home = (await _homes(runtime, [mark], needed=True)).get(mark)
    if home is None or home.key_id != key.pk:
        raise _not_found("response", param)
    return home


async def bound_by(runtime: Runtime, key: ApiKey, request: RouterRequest) -> Bound:
    """Raises Refusal."""
    if request.previous_response:
        home = await stored_response(runtime, key, request.previous_response, "previous_response_id")
        return Bound(home, home.account, continues=True)
    held, signed = _marks("conversation", [request.stored_conversation]), _marks("signature", [request.signature])
    files = _marks("file", request.files)
    homes = await _homes(runtime, [*held, *signed, *files], needed=bool(held))
    if held and held[0] in homes:
        if (home := homes[held[0]]).key_id != key.pk:
            raise _not_found("conversation", "conversation")
        return Bound(home, home.account, continues=True)
    account = next((homes[mark].account for mark in reversed(files) if mark in homes), None)
    return Bound(homes.get(signed[0]) if signed else None, account)


def homes_of(key: ApiKey, request: RouterRequest, reply: ModelReply, last: LastRequest) -> dict[str, Home]:
    """What a reply makes, and what its request named and its endpoint has so proved to have."""
    homes = {}
    if reply.signatures or request.is_bound:
        marks = _marks("signature", reply.signatures) + _marks("file", request.files)
        homes = dict.fromkeys(marks + _marks("conversation", [request.stored_conversation]), Home(key.pk, last))
    if reply.stored_as:
        homes[_mark("response", reply.id)] = Home(key.pk, last, reply.stored_as, request.previous_response)
    return homes


def cache_entries(homes: Mapping[str, Home]) -> list[Entry]:
    return [(mark, orjson.dumps(home.as_json()), REQUEST_KEPT_S) for mark, home in homes.items()]


def binding_records(homes: Mapping[str, Home]) -> list[Binding]:
    return [Binding(id=UUID(mark), used_at=clock.now(), facts=home.as_json()) for mark, home in homes.items()]
