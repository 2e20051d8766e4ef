"""Requests on aiohttp's pooled connections. Its session would take three times the CPU, to make each request anew."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage
from yarl import URL

CONNECT_TIMEOUT_S = 5.0
IDLE_S = 30
MAX_REPLY_BYTES = 64 * 2**20

_CONNECTING = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class ReplyTooLarge(Exception):
    pass


def new_pool() -> aiohttp.TCPConnector:
    return aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_S)


def proxy_for(url: URL) -> URL | None:
    proxy = getproxies().get("https") if url.scheme == "https" and not proxy_bypass(url.host or "") else None
    return URL(proxy) if proxy else None


class Response:
    """Leaving its `with` block keeps the connection if the reply has ended, and otherwise hangs up."""

    def __init__(self, connection: Connection, head: RawResponseMessage, content: aiohttp.StreamReader) -> None:
        self._connection, self.status, self.headers, self.content = connection, head.code, head.headers, content

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        _drop_unsent(self._connection)
        self._connection.release()

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    async def read(self) -> bytes:
        pieces, size = [], 0
        while not self.content.at_eof():
            pieces.append(await self.content.readany())
            if (size := size + len(pieces[-1])) > MAX_REPLY_BYTES:
                raise ReplyTooLarge
        return b"".join(pieces)


def _drop_unsent(connection: Connection) -> None:
    """An endpoint may answer, or stall, before it has read the request. Closing would wait for it to read the rest."""
    if (transport := connection.transport) and not transport.is_closing() and transport.get_write_buffer_size():
        transport.abort()


def _write(transport: asyncio.Transport, pieces: list[bytes]) -> None:
    if not transport.is_closing():
        transport.writelines(pieces)


class PreparedRequest:
    """All of a request but its body, so it can be sent many times. It follows no redirect and keeps no cookie."""

    def __init__(
        self, pool: aiohttp.BaseConnector, method: str, url: URL, headers: Mapping[str, str], proxy: URL | None
    ) -> None:
        """Raises ValueError for a header that would not stay on its line."""
        self._pool, self._loop = pool, asyncio.get_running_loop()
        self._request = aiohttp.ClientRequest(
            method, url, headers={"user-agent": "slarconsole", **headers}, proxy=proxy, loop=self._loop
        )
        for framing in ("content-length", "transfer-encoding"):
            self._request.headers.popall(framing, None)
        lines = [f"{method} {url.raw_path_qs} HTTP/1.1", *map(": ".join, self._request.headers.items())]
        if any(map(_CONTROL.search, lines)):
            raise ValueError("a header holds a control character")
        self._head = "\r\n".join([*lines, ""]).encode()

    async def send(self, body: Sequence[bytes], silence_s: float | None) -> Response:
        """Returns with the reply's headers. Raises aiohttp's errors."""
        try:
            connection = await self._pool.connect(self._request, [], _CONNECTING)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None
        try:
            handler, transport = connection.protocol, connection.transport
            if handler is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            handler.set_response_params(read_until_eof=True, read_timeout=silence_s)
            pieces = [b"%sContent-Length: %d\r\n\r\n" % (self._head, sum(map(len, body))), *body]
            self._loop.call_soon(_write, transport, pieces)  # The kernel sends several in a row faster.
            handler.start_timeout()
            while True:
                head, content = await handler.read()
                if head.code >= 200 or head.code == 101:  # Others only say that the reply is coming.
                    return Response(connection, head, content)
        except BaseException:
            _drop_unsent(connection)
            connection.close()
            raise
