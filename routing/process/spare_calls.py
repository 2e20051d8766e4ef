"""Calls that no user waits for: the judge's, trials and evaluations."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Self

from routing import clock
from routing.models import LanguageModel
from routing.process.cache.shared import SharedCache
from routing.process.limits import SHARE_EVERY_S, Limits
from routing.upstream.client import Endpoint, Memory
from routing.upstream.endpoints import Endpoints, next_endpoint
from routing.upstream.failures import Failure

# They outlast a job's run.
_memories: dict[str, Memory] = {}
_limits = Limits()


class NoRoom(Exception):
    """Users needed the model for as long as the caller would wait."""


class _Sharing:
    """Tells other processes of the calls that are open. The jobs that share limits share one of these."""

    def __init__(self, limits: Limits) -> None:
        self.jobs, self._limits, self._cache = 0, limits, SharedCache()
        self._loop = asyncio.create_task(self._keep_sharing())

    async def share(self) -> None:
        await self._limits.share(self._cache, {})

    async def _keep_sharing(self) -> None:
        while True:
            await asyncio.sleep(SHARE_EVERY_S)
            await self.share()

    async def close(self) -> None:
        self._loop.cancel()
        await self._cache.close()


_sharings: dict[Limits, _Sharing] = {}


class SpareCalls:
    def __init__(self, limits: Limits = _limits) -> None:
        """Calls on another event loop than the worker's shared one need `limits` of their own."""
        self._limits = limits

    async def __aenter__(self) -> Self:
        if self._limits not in _sharings:
            _sharings[self._limits] = _Sharing(self._limits)
        self.endpoints, self._sharing = Endpoints(_memories), _sharings[self._limits]
        self._sharing.jobs += 1
        await self._sharing.share()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._sharing.share()
        self._sharing.jobs -= 1
        if not self._sharing.jobs:
            await _sharings.pop(self._limits).close()
        await self.endpoints.aclose()

    def rested_until(self, model: LanguageModel) -> datetime:
        """When one of its endpoints may be called again."""
        until = min((each.breaker.until for each in self.endpoints.of(model)), default=0)
        return clock.now() + timedelta(seconds=max(until - time.monotonic(), 0))

    async def call[T](
        self,
        model: LanguageModel,
        ask: Callable[[Endpoint], Awaitable[T]],
        *,
        protocol: str | None = None,
        waits: Callable[[], bool] | None = None,
    ) -> T:
        """Raises Failure. The model's next endpoint is tried if the last one billed nothing.

        With `waits`, users come first: it waits for room to spare while that holds, and then raises NoRoom.
        """
        untried = list(self.endpoints.of(model, protocol))
        while True:
            endpoint = await self._next(untried, waits)
            untried.remove(endpoint)
            try:
                with self._limits.calling(endpoint):
                    result = await ask(endpoint)
            except Failure as failure:
                if failure.maybe_billed or not untried:
                    raise
            else:
                endpoint.breaker.answered()
                return result

    async def _next(self, untried: list[Endpoint], waits: Callable[[], bool] | None) -> Endpoint:
        while True:
            free = [each for each in untried if waits is None or self._limits.has_room_to_spare(each)]
            if endpoint := next_endpoint(free, self._limits.open_calls):
                return endpoint
            if not (untried and waits and waits()):
                raise NoRoom
            await asyncio.sleep(SHARE_EVERY_S)
