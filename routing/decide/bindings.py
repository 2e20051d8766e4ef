"""What works only where it was made goes back there: stored responses and conversations, files, signed reasoning.

Each is remembered in the shared cache, which the next request finds at once, and in the database, which lasts.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

import orjson

from routing.decide.conversations import LastRequest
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
MAX_REFERENCES = 1000  # Each is checked for its owner.
CACHED_S = 600  # Long enough for the next step of a loop, and to outlast a short outage of the database.

_TIME_IN_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-")

Homes = dict[str, list[Any]]  # Each as JSON, by its mark.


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
    def from_json(cls, stored: Sequence[Any]) -> Home:
        return cls(stored[0], LastRequest(*stored[1]), *stored[2:])


class Bound(NamedTuple):
    home: Home | None = None  # Of the conversation, which stays on that model.
    account: str | None = None  # The only one that can serve the request.
    continues: bool = False  # The provider holds the earlier messages.


def _mark(kind: str, value: str) -> str:
    return sha256(f"{kind}:{value}".encode(errors="replace")).hexdigest()[:32]


def _response_mark(response_id: str) -> str:
    """It begins with the time in its decision's id, so that new ones share a page of each index."""
    began = "".join(found.groups()) if (found := _TIME_IN_ID.match(response_id)) else ""
    return (began + _mark("response", response_id))[:32]


def _marks(kind: str, values: Iterable[str | None], most: int = MAX_MARKS) -> list[str]:
    return [_mark(kind, value) for value in list(dict.fromkeys(filter(None, values)))[-most:]]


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
    mark = _response_mark(response_id)
    home = (await _homes(runtime, [mark], needed=True)).get(mark)
    if home is None or home.key_id != key.pk:
        raise _not_found("response", param)
    return home


async def bound_by(runtime: Runtime, key: ApiKey, request: RouterRequest) -> Bound:
    """Raises Refusal."""
    conversation = _marks("conversation", [request.stored_conversation])
    items = _marks("item", request.stored_items, most=MAX_REFERENCES + 1)
    if len(items) > MAX_REFERENCES:
        message = f"input: a request may refer to at most {MAX_REFERENCES:,} stored items."
        raise Refusal(400, "invalid_field", message, param="input")
    signed, files = _marks("signature", [request.signature]), _marks("file", request.files)
    homes = await _homes(runtime, [*conversation, *items, *signed, *files], needed=bool(conversation or items))
    for kind, param, marks in (("conversation", "conversation", conversation), ("item", "input", items)):
        if any(homes[mark].key_id != key.pk for mark in marks if mark in homes):
            raise _not_found(kind, param)

    def latest(marks: list[str]) -> Home | None:
        return next((homes[mark] for mark in reversed(marks) if mark in homes), None)

    if request.previous_response:
        previous = await stored_response(runtime, key, request.previous_response, "previous_response_id")
        return Bound(previous, previous.account, continues=True)
    holder = latest(conversation) or latest(items) or latest(files)
    home = latest(conversation) or latest(items) or latest(signed)
    return Bound(home, holder.account if holder else None, continues=bool(conversation))


def homes_of(key: ApiKey, request: RouterRequest, reply: ModelReply, last: LastRequest) -> Homes:
    """What a reply makes, and what its request named and its endpoint has so proved to have."""
    marks = _marks("item", reply.stored_items, MAX_REFERENCES) if reply.stored_items else []
    if reply.signatures or request.is_bound:
        marks += _marks("signature", reply.signatures) + _marks("file", request.files)
        marks += _marks("conversation", [request.stored_conversation])
    homes = dict.fromkeys(marks, Home(key.pk, last).as_json()) if marks else {}
    if reply.stored_as:
        homes[_response_mark(reply.id)] = Home(key.pk, last, reply.stored_as, request.previous_response).as_json()
    return homes


def cache_entries(homes: Homes) -> list[Entry]:
    return [(mark, orjson.dumps(facts), CACHED_S) for mark, facts in homes.items()]


def binding_records(homes: Homes, now: datetime) -> list[Binding]:
    return [Binding(id=UUID(mark), used_at=now, facts=facts) for mark, facts in homes.items()]
