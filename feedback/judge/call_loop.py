"""Where a worker's judge and trial jobs run: on one event loop, and not on the threads that settle and learn.

These jobs mostly wait for providers. However many of them hang, they hold no thread and no database connection.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from feedback.leases import LEASE, Run
from routing.log.database_threads import DatabaseThreads, StoreUnavailable

QUERY_TIMEOUT_S = 60

_database = DatabaseThreads("calls", 1)
_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_started: set[Future[Any]] = set()
_running = 0


async def query[T](work: Callable[[], T]) -> T:
    return await _database.run(work, timeout_s=QUERY_TIMEOUT_S)


async def side_by_side(work: Callable[[], Awaitable[None]], count: int) -> None:
    """No fault may cancel a call that is under way, since it is paid for."""
    results = await asyncio.gather(*(work() for _ in range(count)), return_exceptions=True)
    if error := next(filter(None, results), None):
        raise error


def start[T](job: Coroutine[Any, Any, T]) -> Future[T]:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="calls", daemon=True).start()
        _started.add(future := asyncio.run_coroutine_threadsafe(_connected(job), _loop))
    future.add_done_callback(_started.discard)
    return future


def finish() -> None:
    wait(_started.copy())


async def under_lease(run: Run, job: Awaitable[datetime | None]) -> None:
    """Renews the lease for as long as the job's calls take."""
    work = asyncio.ensure_future(job)
    while (await asyncio.wait([work], timeout=LEASE.total_seconds() / 3))[1]:
        with suppress(StoreUnavailable):
            await query(run.renew)
    await query(partial(run.do, work.result))


async def _connected[T](job: Awaitable[T]) -> T:
    global _running
    _running += 1
    try:
        return await job
    finally:
        _running -= 1
        if not _running:
            await _database.disconnect()
