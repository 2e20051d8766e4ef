"""Redis, for callers that would rather go without an answer than wait for one."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from routing.process.cache.tls import tls_options

logger = logging.getLogger(__name__)

WAIT_S = 0.05
SOCKET_TIMEOUT_S = 2.0
RETRY_EVERY_S = 0.5

Command = tuple[str | bytes | int, ...]
Pending = asyncio.Future[list[Any] | None]


class RemoteCache:
    """Commands that arrive during one round trip share the next. After a late answer, nobody waits for Redis."""

    def __init__(self, url: str) -> None:
        self._redis = Redis.from_url(
            url,
            retry=Retry(NoBackoff(), 1),
            socket_timeout=SOCKET_TIMEOUT_S,
            socket_connect_timeout=SOCKET_TIMEOUT_S,
            **tls_options(url),
        )
        self.answering = False
        self._waiting: list[tuple[Sequence[Command], Pending]] = []
        self._work = asyncio.Event()
        self._sender = asyncio.create_task(self._keep_sending())

    async def run(self, commands: Sequence[Command]) -> list[Any] | None:
        if not self.answering:
            return None
        loop = asyncio.get_running_loop()
        answer: Pending = loop.create_future()
        self._waiting.append((commands, answer))
        self._work.set()
        deadline = loop.call_later(WAIT_S, self._give_up, answer)
        try:
            return await answer
        finally:
            deadline.cancel()

    def _give_up(self, answer: Pending) -> None:
        if not answer.done():
            self.answering = False
            answer.set_result(None)

    async def _keep_sending(self) -> None:
        away = False
        while True:
            self._work.clear()
            batch, self._waiting = self._waiting, []
            try:
                results = iter(await self._send([command for commands, _ in batch for command in commands]))
            except (RedisError, OSError) as error:
                if not away:
                    logger.warning("Redis is away, so this machine shares nothing with others: %s", error)
                away, self.answering = True, False
                for _, answer in batch + self._waiting:
                    self._give_up(answer)
                self._waiting.clear()
                await asyncio.sleep(RETRY_EVERY_S)
                continue
            away, self.answering = False, True
            for commands, answer in batch:
                own = [next(results) for _ in commands]
                if not answer.done():
                    answer.set_result(own)
            await self._work.wait()

    async def _send(self, commands: Sequence[Command]) -> list[Any]:
        pipeline = self._redis.pipeline(transaction=False)
        for command in commands or [("PING",)]:
            pipeline.execute_command(*command)
        results: list[Any] = await pipeline.execute()
        return results

    async def close(self) -> None:
        while not self._sender.done():  # The client can swallow a cancellation that comes while it connects.
            self._sender.cancel()
            await asyncio.wait([self._sender], timeout=0.05)
        await self._redis.aclose()
