"""How simulated users behave, whichever application they use."""

import asyncio
import time
from collections.abc import Coroutine, Iterable
from random import Random
from typing import Any

from routing.replay.world import FEEDBACK

USERS = FEEDBACK["complaints"]
MAX_IN_FLIGHT = 32


def reaction_to(satisfied: bool, rng: Random) -> str | None:
    """The signal that the user sends, if any. Most stay silent, and the rest mostly complain."""
    if rng.random() >= (USERS.praise_rate if satisfied else USERS.complaint_rate):
        return None
    return "thumbs_up" if satisfied else rng.choices(("thumbs_down", "regenerate", "ticket"), (6, 3, 1))[0]


async def paced(visits: Iterable[Coroutine[Any, Any, None]], per_second: float) -> None:
    places, due = asyncio.Semaphore(MAX_IN_FLIGHT), time.monotonic()
    async with asyncio.TaskGroup() as running:
        for visit in visits:
            running.create_task(visit).add_done_callback(lambda _: places.release())
            await places.acquire()
            due = max(due + 1 / per_second, time.monotonic() - 1)  # A stall is not made up for in a burst.
            await asyncio.sleep(due - time.monotonic())
