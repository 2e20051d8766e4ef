"""The memory that one web process lends to request bodies."""

import asyncio
import gc
from typing import Any

TOTAL_BYTES = 288 * 2**20
MAX_SPARE_BYTES = 48 * 2**20
SPARE_FACTOR = 16
GARBAGE_BYTES = 16 * 2**20  # Allowed on top of the total, so that a full process does not collect at every request.
MAX_WEIGHT = TOTAL_BYTES - MAX_SPARE_BYTES


class BodyMemory:
    def __init__(self) -> None:
        self.lent = 0
        self.arriving = 0  # The bytes received of bodies that are still being sent, or that wait for room.
        self.weighing = asyncio.Lock()  # Spaces out large bodies, so that others are served between their parsing.
        self._uncollected = 0
        self.waiting: dict[asyncio.Future[None], tuple[asyncio.Task[object], int]] = {}

    def lend(self, request: asyncio.Task[object], weight: int) -> bool:
        """Until the request ends. A body must leave room for smaller ones, so images never hold up a short question."""
        if self.lent + weight + min(SPARE_FACTOR * weight, MAX_SPARE_BYTES) > TOTAL_BYTES:
            return False
        self.lent += weight
        if self.lent + self._uncollected > TOTAL_BYTES + GARBAGE_BYTES:
            gc.collect()  # A finished request may be in a reference cycle, and Python counts objects, not their size.
            self._uncollected = 0
        request.add_done_callback(lambda _: self._take_back(weight))
        return True

    async def lend_before(self, request: asyncio.Task[object], weight: int, giving_up: asyncio.Future[Any]) -> bool:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.waiting[turn] = request, weight
        try:
            await asyncio.wait([turn, giving_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.waiting.pop(turn, None)
        return turn.done()

    def _take_back(self, weight: int) -> None:
        self.lent -= weight
        self._uncollected += weight
        for turn, wanted in list(self.waiting.items()):
            if self.lend(*wanted):
                del self.waiting[turn]
                turn.set_result(None)
