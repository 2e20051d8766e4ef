"""Keys' rate limits and spend caps, and endpoints' concurrency limits.

A request is checked against this process's memory alone. Ten times a second, the processes tell each other what they
have let through. One with nothing to tell only listens.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil
from uuid import uuid4

import orjson

from routing import clock
from routing.models import ApiKey
from routing.process.cache.shared import SharedCache
from routing.process.spend import RecentSpend, SettledSpend
from routing.upstream.client import Endpoint
from routing.upstream.failures import Failure

logger = logging.getLogger(__name__)

SHARE_EVERY_S = 0.1
REPEATED_FOR_S = 2.0  # News is told for this long, in case a note is lost.
PRESUMED_DEAD_S = 2.0  # The open calls of a process that has been silent for this long no longer count.


class OverLimit(Exception):
    def __init__(self, message: str, retry_after_s: int | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s  # None: waiting does not help.


@dataclass(slots=True)
class _Bucket:
    """Holds up to a minute's requests and refills evenly. What other processes take can leave it in debt."""

    per_minute: int
    tokens: float
    at: float

    def level(self) -> float:
        now = time.monotonic()
        self.tokens = min(self.tokens + (now - self.at) * self.per_minute / 60, self.per_minute)
        self.at = now
        return self.tokens


@dataclass(slots=True)
class _Note:
    """One process's use of the limits. Totals only grow, so a note that is lost is made up for by the next."""

    author: str
    started_at: float
    at: float = 0.0
    requests: dict[str, float] = field(default_factory=dict)  # By key.
    spent_usd: dict[str, float] = field(default_factory=dict)  # By "key:task".
    open_calls: dict[str, int] = field(default_factory=dict)  # By endpoint.


class Limits:
    def __init__(self) -> None:
        self._own = _Note(uuid4().hex, clock.now().timestamp())
        self._others: dict[str, _Note] = {}
        self._open_elsewhere: Counter[str] = Counter()
        self._buckets: dict[int, _Bucket] = {}
        self._recent: dict[int, RecentSpend] = defaultdict(RecentSpend)
        self._told, self._quiet_from = b"", 0.0

    def admit(self, key: ApiKey, settled: SettledSpend) -> None:
        """Count one request to route, or raise OverLimit."""
        cap = key.monthly_cap_usd
        if cap is not None and settled.usd.get(key.pk, 0) + self._recent[key.pk].beyond(settled) >= cap:
            message = f"This key has reached its spend cap of ${cap:g} for this month (UTC)."
            raise OverLimit(message)
        if key.requests_per_minute is None:
            return
        bucket = self._bucket(key.pk, key.requests_per_minute)
        if (missing := 1 - bucket.level()) > 0:
            wait_s = ceil(missing * 60 / bucket.per_minute)
            message = f"This key may route {bucket.per_minute:,} requests a minute. Retry in {wait_s} s."
            raise OverLimit(message, wait_s)
        bucket.tokens -= 1
        _add(self._own.requests, str(key.pk), 1)

    def charge(self, key: ApiKey, usd: float, task_id: int) -> None:
        """Call once the record that holds this cost is committed."""
        if key.monthly_cap_usd is not None:
            self._recent[key.pk].add(task_id, usd)
            _add(self._own.spent_usd, f"{key.pk}:{task_id}", usd)

    def has_room(self, endpoint: Endpoint) -> bool:
        limit = endpoint.address.max_concurrency
        return limit is None or self.open_calls(endpoint) < limit

    def has_room_to_spare(self, endpoint: Endpoint) -> bool:
        """For a call that no user waits for. Half of the room is left to users."""
        limit = endpoint.address.max_concurrency
        return limit is None or self.open_calls(endpoint) < max(limit // 2, 1)

    def open_calls(self, endpoint: Endpoint) -> int:
        return self._own.open_calls.get(endpoint.name, 0) + self._open_elsewhere[endpoint.name]

    @contextmanager
    def calling(self, endpoint: Endpoint) -> Iterator[None]:
        """Around a call. It counts as open, and a Failure that is the endpoint's counts towards its rest."""
        open_calls, breaker = self._own.open_calls, endpoint.breaker
        breaker.calling()
        open_calls[endpoint.name] = open_calls.get(endpoint.name, 0) + 1
        try:
            yield
        except Failure as failure:
            if (action := failure.fault.value).blames_model and breaker.failed(failure.retry_after_s):
                logger.warning("%s is rested at %s: %s", endpoint.model.name, endpoint.label, action.label)
            raise
        finally:
            open_calls[endpoint.name] -= 1

    async def share(self, cache: SharedCache, keys: Mapping[int, ApiKey]) -> None:
        now = self._own.at = clock.now().timestamp()
        # A process that is new to this one is news too: it needs these totals to count from.
        news = orjson.dumps([self._own.requests, self._own.spent_usd, self._own.open_calls, len(self._others)])
        if news != self._told or any(self._own.open_calls.values()):
            self._told, self._quiet_from = news, time.monotonic() + REPEATED_FOR_S
        own = orjson.dumps(self._own) if time.monotonic() < self._quiet_from else None
        for document in await cache.swap_notes(self._own.author, own):
            note = _Note(**orjson.loads(document))
            # Of an older process, only what it does from now on is news.
            unheard = note if note.started_at < self._own.started_at else _Note(note.author, note.started_at)
            last = self._others.setdefault(note.author, unheard)
            if note.author != self._own.author and note.at > last.at:
                self._take_in(note, last, keys)
                self._others[note.author] = note
        self._open_elsewhere.clear()
        for note in self._others.values():
            if now - note.at < PRESUMED_DEAD_S:
                self._open_elsewhere.update(note.open_calls)

    def _take_in(self, note: _Note, last: _Note, keys: Mapping[int, ApiKey]) -> None:
        for name, total in note.requests.items():
            if (key := keys.get(int(name))) and (limit := key.requests_per_minute):
                bucket = self._bucket(key.pk, limit)
                bucket.tokens = max(bucket.level() - (total - last.requests.get(name, 0)), -limit)
        for name, total in note.spent_usd.items():
            if usd := total - last.spent_usd.get(name, 0):
                key_id, task_id = map(int, name.split(":"))
                self._recent[key_id].add(task_id, usd)

    def _bucket(self, key_id: int, per_minute: int) -> _Bucket:
        bucket = self._buckets.get(key_id)
        if bucket is None or bucket.per_minute != per_minute:
            bucket = self._buckets[key_id] = _Bucket(per_minute, per_minute, time.monotonic())
        return bucket


def _add(totals: dict[str, float], name: str, amount: float) -> None:
    totals[name] = totals.get(name, 0) + amount
