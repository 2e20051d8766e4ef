"""Notes failed calls for the operator, without the text of the request, which an endpoint's error may quote."""

import re
import time
from collections.abc import Sequence
from hashlib import sha256
from itertools import groupby
from uuid import UUID

from routing import clock
from routing.gateway.relay import Relay
from routing.models.call_error import CallError
from routing.prompts.cutting import shortened, storable
from routing.prompts.messages import Message

NOTED_EVERY_S = 1.0  # For each endpoint and kind of error, in each process.
MESSAGE_CHARS = 300
QUOTE_CHARS = 12  # This much that the conversation also has is a quotation.
SEARCHED_CHARS = 400_000

_VARYING = re.compile(r"\S*\d\S*")  # Ids and counts.


def error_records(relays: Sequence[Relay], messages: Sequence[Message]) -> list[CallError]:
    records = []
    for relay in relays:
        if not (said := relay.failure.message if relay.failure else relay.flaw):
            continue
        endpoint, now = relay.endpoint, time.monotonic()
        kind = (relay.failure.own_status, relay.failure.fault) if relay.failure else None, relay.blamed, relay.lasting
        if now < endpoint.memory.noted_until.get(kind, 0):
            continue
        endpoint.memory.noted_until[kind] = now + NOTED_EVERY_S
        own_words = relay.failure and relay.failure.own_error
        message = storable(unquoted(said[:MESSAGE_CHARS], messages) if own_words else said)
        digest = sha256(repr((endpoint.name, kind, _VARYING.sub("", message))).encode()).digest()
        about = {"model_id": endpoint.model.pk, "endpoint": endpoint.label[:700], "message": message}
        records.append(
            CallError(id=UUID(bytes=digest[:16]), at=clock.now(), counted=relay.blamed, lasting=relay.lasting, **about)
        )
    return records


def unquoted(error: str, messages: Sequence[Message]) -> str:
    text = shortened("\n".join([message.with_calls for message in messages]), SEARCHED_CHARS)
    hidden = [False] * len(error)
    for at in range(len(error) - QUOTE_CHARS + 1):
        if error[at : at + QUOTE_CHARS] in text:
            hidden[at : at + QUOTE_CHARS] = [True] * QUOTE_CHARS
    runs = groupby(zip(error, hidden, strict=True), key=lambda each: each[1])
    return "".join("[…]" if quoted else "".join(char for char, _ in run) for quoted, run in runs)
