"""The part of alerting that must work without Celery, and even without the database. Each web process runs one."""

import asyncio
import logging
from datetime import datetime, timedelta
from functools import partial

from feedback.alerts.conditions.faults import unlogged_requests
from feedback.alerts.conditions.stall import STALLED_AFTER, stall, stalled
from feedback.alerts.delivery.direct import DirectLine
from feedback.alerts.delivery.sender import deliver
from feedback.alerts.finding import Finding, moment
from feedback.alerts.life_cycle import reconcile
from feedback.models import Alert, AlertKind
from routing import clock
from routing.log.database_threads import DatabaseThreads, StoreUnavailable
from routing.process.runtime import QUERY_TIMEOUT_S, Runtime

logger = logging.getLogger(__name__)

EVERY_S = 5.0
LEFT_TO_WORKERS = timedelta(seconds=5)
LONGEST_WRITE = timedelta(seconds=15)
LONGEST_BLINK = timedelta(seconds=30)  # After a longer gap the machine slept or the database was away: for workers too.

STALLS = Alert.objects.filter(kind=AlertKind.LEARNING_STALLED)


class Watchdog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Two threads: on SQLite a hung worker can hold the write lock, and then only reading goes on.
        self._reader, self._writer = DatabaseThreads("watchdog-reader", 1), DatabaseThreads("watchdog-writer", 1)
        self._direct = DirectLine()
        self._watching_since = self._last_read = clock.now()
        self._failing_since: datetime | None = None

    async def run(self) -> None:
        """Until cancelled."""
        try:
            while True:
                await asyncio.sleep(EVERY_S)
                try:
                    await self.look()
                except Exception:
                    logger.exception("The check for a stall failed")
        finally:
            await asyncio.gather(self._reader.close(), self._writer.close())

    async def look(self) -> None:
        stalls = None
        try:
            stalls = await self._reader.run(self._find_stalls, timeout_s=QUERY_TIMEOUT_S)
            await self._writer.run(partial(_record, stalls), timeout_s=QUERY_TIMEOUT_S)
            self._failing_since = None
        except StoreUnavailable:
            self._failing_since = self._failing_since or clock.now()
        self._direct.tell([*self._unstored(stalls), *self._unlogged()], clock.now())

    def _find_stalls(self) -> list[Finding]:
        now = clock.now()
        if now - self._last_read > LONGEST_BLINK:
            self._watching_since = now
        is_open = STALLS.open().exists()
        # The workers get their chance first: at start-up, and after the database was away.
        found = list(stall(now, is_open=is_open)) if is_open or now - self._watching_since > STALLED_AFTER else []
        self._last_read = now
        return found

    def _unstored(self, stalls: list[Finding] | None) -> list[Finding]:
        """A stall that cannot become an alert, because the database is part of the trouble. None: it was not read."""
        if self._failing_since is None:
            return []
        failing_for = clock.now() - self._failing_since
        if stalls is not None:
            return stalls if failing_for > LONGEST_WRITE else []
        change = f"A web process has not reached the database since {moment(self._failing_since)}."
        advice = "Bring the database back before the web servers' disks fill up."
        return [stalled(change, advice)] if failing_for > STALLED_AFTER else []

    def _unlogged(self) -> list[Finding]:
        return [
            unlogged_requests(task, count.requests, count.first_at, count.last_at, ongoing=True)
            for count in self._runtime.unlogged.values()
            if (task := self._runtime.config.task_by_id(count.task_id))
        ]


def _record(stalls: list[Finding]) -> None:
    reconcile(stalls, STALLS, clock.now())
    deliver(overdue_by=LEFT_TO_WORKERS)
