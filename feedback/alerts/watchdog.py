"""The part of alerting that must work without Celery, and even without the database. Each web process runs one."""

import asyncio
import logging
from datetime import datetime, timedelta

from feedback.alerts.conditions.faults import unlogged_requests
from feedback.alerts.conditions.stall import STALLED_AFTER, stalled
from feedback.alerts.delivery.courier import deliver
from feedback.alerts.delivery.direct import DirectLine
from feedback.alerts.finding import Finding, moment
from feedback.alerts.watching import watch_for_stall
from routing import clock
from routing.log.database_threads import DatabaseThreads
from routing.refusal import StoreUnavailable
from routing.runtime import QUERY_TIMEOUT_S, Runtime

logger = logging.getLogger(__name__)

EVERY_S = 5.0
LEFT_TO_WORKERS = timedelta(seconds=5)
LONGEST_BLINK = timedelta(seconds=30)  # After a longer gap the machine slept or the database was away: for workers too.


class Watchdog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._thread = DatabaseThreads("watchdog", 1)
        self._direct = DirectLine()
        self._watching_since = self._last_look = clock.now()
        self._away_since: datetime | None = None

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
            await self._thread.close()

    async def look(self) -> None:
        try:
            await self._thread.run(self._look_at_workers, timeout_s=QUERY_TIMEOUT_S)
            self._away_since = None
        except StoreUnavailable:
            self._away_since = self._away_since or clock.now()
        self._direct.tell(self._emergencies(), clock.now())

    def _look_at_workers(self) -> None:
        now = clock.now()
        if now - self._last_look > LONGEST_BLINK:
            self._watching_since = now
        watch_for_stall(now, may_open=now - self._watching_since > STALLED_AFTER)
        deliver(overdue_by=LEFT_TO_WORKERS)
        self._last_look = now

    def _emergencies(self) -> list[Finding]:
        """What cannot be stored as an alert, because the database is part of the trouble."""
        found = [
            unlogged_requests(task, count.requests, count.first_at, count.last_at)
            for count in self._runtime.unlogged.values()
            if (task := self._runtime.directory.task_by_id(count.task_id))
        ]
        if self._away_since and clock.now() - self._away_since > STALLED_AFTER:
            change = f"A web process has not reached the database since {moment(self._away_since)}."
            found.append(stalled(change, "Bring the database back before the web servers' disks fill up."))
        return found
