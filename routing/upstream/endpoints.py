"""The endpoints of each model, and which of them gets the next call."""

import time
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

import aiohttp

from routing.models import LanguageModel
from routing.upstream.client import Endpoint, Memory
from routing.upstream.protocols import PROTOCOLS

_addressing = attrgetter("endpoints", "protocols", "upstream_name")


class Endpoints:
    def __init__(self, memories: dict[str, Memory] | None = None) -> None:
        """A job passes `memories` that outlast one run."""
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "slarconsole"},
        )
        self._memories = {} if memories is None else memories
        self._known: dict[int, tuple[LanguageModel, dict[str | None, list[Endpoint]]]] = {}

    def of(self, model: LanguageModel, protocol: str | None = None) -> list[Endpoint]:
        """Those that speak `protocol`, or all."""
        known, by_protocol = self._known.get(model.pk, (None, {}))
        if known is not model:  # It has been edited, or this is another task's copy of it.
            if known is None or _addressing(known) != _addressing(model):
                by_protocol = self._connect(model)
            for endpoint in by_protocol[None]:
                endpoint.model = model
            self._known[model.pk] = model, by_protocol
        return by_protocol.get(protocol, [])

    def _connect(self, model: LanguageModel) -> dict[str | None, list[Endpoint]]:
        made = [Endpoint(self._session, model, address, self._memories) for address in model.addresses]
        return {
            None: made,
            **{name: [each for each in made if spoken in each.protocols] for name, spoken in PROTOCOLS.items()},
        }

    def context_tokens(self, model: LanguageModel) -> int | None:
        assumed = [size for each in self.of(model) if (size := each.memory.quirks.context_tokens)]
        return model.context_tokens or (min(assumed) if assumed else None)

    def resting(self, model: LanguageModel, protocol: str | None = None) -> bool:
        return all(each.breaker.resting for each in self.of(model, protocol))

    async def aclose(self) -> None:
        await self._session.close()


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
