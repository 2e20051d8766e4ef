"""Group commit: whatever arrives during one commit goes into the next, and each caller waits for its own."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from django.db import DataError, IntegrityError, models

from routing.gathering import gathered
from routing.log.database_threads import DatabaseThreads, StoreUnavailable
from routing.log.erasure import erase_late
from routing.log.records import write_records
from routing.log.spool import Spool, SpoolFull

logger = logging.getLogger(__name__)

COMMIT_TIMEOUT_S = 3.0  # Past this the database counts as away, and callers wait for the disk instead.
LINGER_S = 0.02
AFTERMATH_S = 600.0  # How long after an outage some machine may still be emptying its spool.
BAD_RECORD = (DataError, IntegrityError, ValueError, TypeError, OverflowError)

Records = Sequence[models.Model]


def _write_each(groups: Sequence[Records]) -> list[Exception | None]:
    """Write all groups in one commit. If one is bad, it alone fails."""
    try:
        write_records([record for group in groups for record in group])
    except BAD_RECORD as error:
        if len(groups) == 1:
            logger.error("A record was refused by the database: %s", type(error).__name__)
            return [error]
        return [_write_each([group])[0] for group in groups]
    return [None] * len(groups)


def write_spooled(records: Records) -> list[Exception | None]:
    erase_late(records)
    return _write_each([[record] for record in records]) if records else []


class LogWriter:
    def __init__(self, spool: Spool) -> None:
        self.database_away = False
        self._disrupted_at: float | None = None
        self._spool = spool
        self._thread = DatabaseThreads("log-writer", 1)
        self._waiting: list[tuple[Records, asyncio.Future[None] | None]] = []
        self._flushing: asyncio.Task[None] | None = None
        self._due = False  # What is waiting goes into the next commit, and no longer lingers.
        self._linger: asyncio.TimerHandle | None = None

    def note_disruption(self) -> None:
        self._disrupted_at = time.monotonic()

    @property
    def log_may_lag(self) -> bool:
        """Whether a decision that the database lacks may be waiting in a spool, here or on another machine."""
        return self._disrupted_at is not None and time.monotonic() - self._disrupted_at < AFTERMATH_S

    def commit(self, records: Records, *, may_linger: bool = False) -> asyncio.Future[None]:
        """Resolves once the records are in the database or the spool; raises StoreUnavailable if in neither.

        Those that may linger go with the next commit, or after a moment in one of their own, or on `hurry`.
        """
        done = asyncio.get_running_loop().create_future()
        self._add(records, done)
        if not may_linger:
            self.hurry()
        return done

    def commit_soon(self, records: Records) -> None:
        """For records that nobody waits for. They linger."""
        self._add(records, None)

    def _add(self, records: Records, done: asyncio.Future[None] | None) -> None:
        self._waiting.append((records, done))
        if self._linger is None:
            self._linger = asyncio.get_running_loop().call_later(LINGER_S, self.hurry)

    def hurry(self) -> None:
        self._due = bool(self._waiting)
        if self._due and self._flushing is None:
            self._flushing = asyncio.create_task(self._flush())

    async def drained(self) -> None:
        """Wait until all that has been handed over so far is committed or lost."""
        if self._waiting or self._flushing:
            with suppress(StoreUnavailable):
                await self.commit(())

    async def _flush(self) -> None:
        while self._due:
            await gathered()
            if self._linger:
                self._linger.cancel()
            batch, self._waiting, self._due, self._linger = self._waiting, [], False, None
            errors: Sequence[Exception | None]
            try:
                errors = await self._store([records for records, _ in batch])
            except Exception as error:  # Every caller must get an answer, whatever went wrong.
                errors = [error] * len(batch)
            for (_, done), failure in zip(batch, errors, strict=True):
                if done is None or done.cancelled():
                    continue
                if failure is None:
                    done.set_result(None)
                else:
                    done.set_exception(failure)
        self._flushing = None

    async def _store(self, groups: list[Records]) -> Sequence[Exception | None]:
        if not self.database_away:
            try:
                return await self._thread.run(partial(_write_each, groups), timeout_s=COMMIT_TIMEOUT_S)
            except StoreUnavailable as error:
                self.database_away = True
                logger.error("The database is away, so records wait on disk: %s", error.__cause__ or "no answer")
        self.note_disruption()
        try:
            await asyncio.to_thread(self._spool.append, [record for group in groups for record in group])
        except SpoolFull as error:
            raise StoreUnavailable from error
        return [None] * len(groups)

    async def recover(self) -> None:
        """Store spooled records, and erase from those set aside. Call it when the database has just answered."""
        if self.database_away:
            logger.warning("The database is back")
        self.database_away = False
        drain = partial(self._spool.drain, write_spooled)
        while await self._thread.run(drain, timeout_s=10 * COMMIT_TIMEOUT_S):
            self.note_disruption()
        await self._thread.run(self._spool.set_aside.apply_erasures, timeout_s=10 * COMMIT_TIMEOUT_S)

    async def close(self) -> None:
        self.hurry()
        if self._flushing:
            await self._flushing
        await self._thread.close()
