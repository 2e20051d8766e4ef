import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from django.db import InterfaceError, InternalError, OperationalError, connection


class StoreUnavailable(Exception):
    """The database did not answer, or takes no writes."""


def on_live_connection[T](work: Callable[[], T]) -> T:
    for last_try in (False, True):
        was_open = connection.connection is not None
        try:
            if not was_open and connection.vendor == "sqlite":
                # A statement of many rows would make a file for the pages that it may have to put back.
                connection.cursor().execute("PRAGMA temp_store = MEMORY")
            return work()
        except (OperationalError, InterfaceError, InternalError) as error:  # The last: read-only in a failover.
            connection.close()
            # A kept connection may have died in a restart that is long over: that deserves a fresh one.
            if last_try or not was_open:
                raise StoreUnavailable from error
    raise AssertionError


class DatabaseThreads:
    """Runs ORM calls off the event loop on a few threads that keep their connections, and never waits for ever."""

    def __init__(self, name: str, count: int) -> None:
        # One executor a thread, so that each connection can be closed by the thread that owns it.
        self._threads = [ThreadPoolExecutor(1, name) for _ in range(count)]
        self._busy = [0] * count

    async def run[T](self, work: Callable[[], T], *, timeout_s: float) -> T:
        """`work` may be tried twice, and may still finish after it has timed out."""
        at = self._busy.index(min(self._busy))
        self._busy[at] += 1
        try:
            async with asyncio.timeout(timeout_s):
                return await asyncio.get_running_loop().run_in_executor(self._threads[at], on_live_connection, work)
        except TimeoutError:
            raise StoreUnavailable from None
        finally:
            self._busy[at] -= 1

    async def disconnect(self) -> None:
        """The next call connects again."""
        closing = [asyncio.wrap_future(thread.submit(lambda: connection.close())) for thread in self._threads]
        await asyncio.wait(closing, timeout=1)

    async def close(self) -> None:
        await self.disconnect()
        for thread in self._threads:
            thread.shutdown(wait=False)
