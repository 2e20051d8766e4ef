"""What one web process keeps between requests: the configuration, the log writer, and the loops that tend both."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from math import inf
from typing import Any
from uuid import UUID

from django.conf import settings

from routing import clock
from routing.http.errors import Refusal
from routing.ids import new_id
from routing.log.database_threads import DatabaseThreads, StoreUnavailable
from routing.log.records import write_records
from routing.log.spool import FILE_NAME, Spool
from routing.log.writer import LogWriter
from routing.models import Change, Unlogged
from routing.models.api_key import digest_of
from routing.process.cache.shared import SharedCache
from routing.process.config_cache import Caller, ConfigCache, LiveTask, load_config_cache, with_snapshots, with_spend
from routing.process.limits import SHARE_EVERY_S, Limits

logger = logging.getLogger(__name__)


REFRESH_EVERY_S = 0.5
READ_ALL_EVERY_S = 60  # For an edit that was not counted, such as one made in SQL.
MIN_REFRESH_GAP_S = 0.05  # However many unknown keys arrive, the database is asked no more often than this.
QUERY_TIMEOUT_S = 5.0


class Runtime:
    def __init__(self) -> None:
        self.config = ConfigCache()
        self.refreshed_at: float | None = None  # time.monotonic(); None until it can route.
        self.writer = LogWriter(Spool(settings.DATA_DIR / FILE_NAME, max_bytes=settings.SPOOL_MAX_BYTES))
        self.cache = SharedCache()
        self.limits = Limits()
        self.unlogged: dict[int, Unlogged] = {}  # By task, until the database takes the count.
        self._readers = DatabaseThreads("reader", 4)
        self._refresher = DatabaseThreads("refresher", 1)
        self._changes: dict[str, int] = {}
        self._read_all_at = -inf
        self._hurry = asyncio.Event()
        self._next_refresh = asyncio.Event()
        self._loops: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._loops = [
            asyncio.create_task(loop()) for loop in (self._keep_fresh, self._keep_recovering, self._keep_sharing)
        ]
        await self.refresh()

    async def close(self) -> None:
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, return_exceptions=True)
        await self.writer.close()
        await self.cache.close()
        await self._readers.close()
        await self._refresher.close()

    async def refresh(self) -> None:
        """Wait for a reading of the database that starts after this call, unless the database is away."""
        if not self.writer.database_away:
            self._hurry.set()
            await self._next_refresh.wait()

    async def _keep_fresh(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), REFRESH_EVERY_S)
            read = partial(self._read_config, whole=self._hurry.is_set())
            self._hurry.clear()
            refreshed, self._next_refresh = self._next_refresh, asyncio.Event()
            try:
                self.config, self._changes = await self._refresher.run(read, timeout_s=QUERY_TIMEOUT_S)
                self.refreshed_at = time.monotonic()
            except StoreUnavailable:
                self.writer.note_disruption()  # Routing goes on from the last reading.
            except Exception:
                logger.exception("The configuration could not be read")
            refreshed.set()
            await asyncio.sleep(MIN_REFRESH_GAP_S)

    def _read_config(self, *, whole: bool) -> tuple[ConfigCache, dict[str, int]]:
        clock.follow_database()
        changes = dict(Change.objects.values_list("of", "count"))
        changed = {of for of, _ in changes.items() ^ self._changes.items()}
        if whole or Change.Of.CONFIGURATION in changed or time.monotonic() - self._read_all_at > READ_ALL_EVERY_S:
            self._read_all_at = time.monotonic()
            return load_config_cache(self.config), changes
        return with_spend(with_snapshots(self.config) if changed else self.config), changes

    async def _keep_recovering(self) -> None:
        while True:
            last = self.refreshed_at
            await asyncio.sleep(2 * REFRESH_EVERY_S)
            if self.refreshed_at == last:
                continue
            try:
                await self.writer.recover()
                for task_id, count in list(self.unlogged.items()):
                    stored = count.requests
                    await self.query(lambda count=count: write_records([count]))  # type: ignore[misc]
                    if count.requests == stored:
                        del self.unlogged[task_id]
            except StoreUnavailable:
                pass
            except Exception:
                logger.exception("Spooled records could not be moved to the database")

    async def _keep_sharing(self) -> None:
        while True:
            await asyncio.sleep(SHARE_EVERY_S)
            limited = self.config.limited_keys
            try:
                if limited or any(
                    "max_concurrency" in each for model in self.config.models.values() for each in model.endpoints
                ):
                    await self.limits.share(self.cache, limited)
            except Exception:
                logger.exception("The use of limits could not be shared with other processes")

    async def query[T](self, work: Callable[[], T]) -> T:
        """Run ORM code. Raises StoreUnavailable rather than keep a caller waiting."""
        if self.writer.database_away:
            raise StoreUnavailable
        return await self._readers.run(work, timeout_s=QUERY_TIMEOUT_S)

    async def look_up[T](
        self, find: Callable[[list[UUID]], dict[UUID, T]], ids: list[UUID], trusted: Callable[[UUID], T]
    ) -> dict[UUID, T]:
        """Decisions, by id. While the log may lag, `trusted` stands in for each that it lacks."""
        found: dict[UUID, T] = {}
        try:
            found = await self.query(lambda: find(ids)) if ids else {}
        except StoreUnavailable:
            self.writer.note_disruption()
        return {each: trusted(each) for each in ids} | found if self.writer.log_may_lag else found

    async def caller(self, secret: str) -> Caller:
        digest = digest_of(secret)
        if secret and digest not in self.config.callers:
            await self.refresh()  # A key that was made a moment ago works at once.
        if caller := self.config.callers.get(digest):
            return caller
        if self.refreshed_at is None:
            raise StoreUnavailable
        cause = "This API key is unknown or revoked." if secret else "Send an API key as 'Authorization: Bearer KEY'."
        raise Refusal(401, "invalid_api_key", cause)

    async def notice_tasks(self, *slugs: str) -> ConfigCache:
        """The configuration, read again first if it lacks one of these tasks."""
        if any(slug not in self.config.tasks for slug in slugs):
            await self.refresh()
        return self.config

    def count_unlogged(self, live: LiveTask, at: datetime) -> None:
        if live.task.pk not in self.unlogged:
            logger.error("Neither the database nor the disk takes records: task %s goes unlogged", live.task.slug)
            self.unlogged[live.task.pk] = Unlogged(id=new_id(at), task_id=live.task.pk, first_at=at, requests=0)
        self.unlogged[live.task.pk].last_at = at
        self.unlogged[live.task.pk].requests += 1


def runtime_of(scope: Any) -> Runtime:
    """The runtime that the server's lifespan put into an ASGI scope."""
    runtime: Runtime = scope["state"]["runtime"]
    return runtime
