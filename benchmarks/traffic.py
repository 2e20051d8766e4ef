"""Load from ready-made requests on bare sockets, so that the client leaves the cores to the server."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from urllib.parse import urlsplit

import orjson
import uvloop

from benchmarks.mock_upstream import CONTENT_LENGTH


def _ended(stream: bytes) -> bool:
    return any(end in stream for end in (b"[DONE]", b"response.completed", b"message_stop"))


@dataclass(frozen=True)
class Traffic:
    url: str
    requests: Sequence[bytes]

    @classmethod
    def of(cls, url: str, key: str, bodies: Iterable[object]) -> Traffic:
        address = urlsplit(url)
        head = f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {key}\r\n".encode()
        head += b"Content-Type: application/json\r\nContent-Length: "
        return cls(url, [b"%s%d\r\n\r\n%s" % (head, len(body), body) for body in map(orjson.dumps, bodies)])

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        address = urlsplit(self.url)
        return await asyncio.open_connection(address.hostname, address.port, limit=2**20)

    def send(self, connections: int, seconds: float) -> list[float]:
        """Each request's seconds, to the end of its reply. Any error ends the benchmark."""
        requests, latencies = cycle(self.requests), []

        async def keep_asking(until: float) -> None:
            reader, writer = await self._connect()
            while (began := time.perf_counter()) < until:
                writer.write(next(requests))
                head = await reader.readuntil(b"\r\n\r\n")
                length = CONTENT_LENGTH.search(head)
                body = await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
                latencies.append(time.perf_counter() - began)
                if not head.startswith(b"HTTP/1.1 2") or b'"error"' in body or not (length or _ended(body)):
                    raise SystemExit(f"{self.url} failed: {(head + body).decode()[:2000]}")
            writer.close()

        async def run() -> None:
            until = time.perf_counter() + seconds
            await asyncio.gather(*(keep_asking(until) for _ in range(connections)))

        uvloop.run(run())
        return latencies

    def while_open[T](self, streams: int, measure: Callable[[], T]) -> T:
        """`measure` runs once every stream has had content."""

        async def open_one() -> asyncio.StreamWriter:
            reader, writer = await self._connect()
            writer.write(self.requests[0])
            await reader.readuntil(b"word ")
            return writer

        async def run() -> T:
            async with asyncio.timeout(60):
                writers = await asyncio.gather(*(open_one() for _ in range(streams)))
            result = measure()
            for writer in writers:
                writer.close()
            return result

        return uvloop.run(run())
