"""The endpoints of each model, and which of them gets the next call."""

import time
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

from routing.models import LanguageModel
from routing.upstream.client import Endpoint, Memory
from routing.upstream.connections import new_pool
from routing.upstream.protocols import PROTOCOLS

_addressing = attrgetter("endpoints", "protocols", "upstream_name")


class Endpoints:
    def __init__(self, memories: dict[str, Memory] | None = None) -> None:
        """A job passes `memories` that outlast one run."""
        self._pool = new_pool()
        self._memories = {} if memories is None else memories
        self._known: dict[int, tuple[LanguageModel, dict[str | None, list[Endpoint]]]] = {}

    def of(self, model: LanguageModel, protocol: str | None = None) -> list[Endpoint]:
        """Those that speak `protocol`, or all."""
        known, by_protocol = self._known.get(model.id) or (None, {})
        if known is not model:  # It has been read from the database again.
            if known is None or _addressing(known) != _addressing(model):
                every = [Endpoint(self._pool, model, address, self._memories) for address in model.addresses]
            else:
                every = [each.serving(model) for each in by_protocol[None]]
            by_protocol = {name: [each for each in every if one in each.protocols] for name, one in PROTOCOLS.items()}
            by_protocol[None] = every
            self._known[model.id] = model, by_protocol
        return by_protocol.get(protocol, [])

    def context_tokens(self, model: LanguageModel) -> int | None:
        return model.context_tokens or context_tokens_of(self.of(model))

    def resting(self, model: LanguageModel, protocol: str | None = None) -> bool:
        return all(each.breaker.resting for each in self.of(model, protocol))

    async def aclose(self) -> None:
        await self._pool.close()


def context_tokens_of(endpoints: Collection[Endpoint]) -> int | None:
    """What fits at each of them."""
    least = None
    for endpoint in endpoints:
        if size := endpoint.context_tokens:
            least = min(size, least or size)
    return least


def endpoints_of(scope: Any) -> Endpoints:
    """Those that the server's lifespan put into an ASGI scope."""
    endpoints: Endpoints = scope["state"]["endpoints"]
    return endpoints


def next_endpoint(
    free: Collection[Endpoint], load: Callable[[Endpoint], float], warm: str | None = None
) -> Endpoint | None:
    """The one that holds the conversation, else the least busy, else each in turn. One that rests comes last."""
    if len(free) <= 1:
        return next(iter(free), None)
    chosen = min(free, key=lambda each: (each.breaker.resting, each.name != warm, load(each), each.memory.last_used))
    if chosen.name != warm:
        chosen.memory.last_used = time.monotonic()
    return chosen
