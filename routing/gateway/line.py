"""The connection to the client of one decided request."""

import asyncio
from collections.abc import Awaitable
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from routing.http.asgi import Send, send_reply, start_reply
from routing.models import LanguageModel
from routing.upstream.documents import write_json
from routing.upstream.protocols.base import Protocol

STREAM_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
KEEP_ALIVE_S = 10.0  # The longest that a stream is silent. Proxies commonly cut one after 30 or 60 s.
_PRINTABLE = "".join(map(chr, range(32, 127)))


@lru_cache(maxsize=1024)
def _header_value(name: str) -> str:
    return quote(name, _PRINTABLE)


class Line:
    """Nothing is sent on it before the decision is committed."""

    def __init__(self, send: Send, protocol: Protocol, decision_id: str, logged: Awaitable[None]) -> None:
        self._send, self._protocol, self._logged = send, protocol, logged
        self._headers = dict.fromkeys(("x-slar-decision", "x-request-id", "request-id"), decision_id)
        self.resumes = False  # The request continues a stored reply.
        self._opened = False  # The client has had a stream's headers.
        self._quiet = False  # Since the last tick.
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None

    def name(self, model: LanguageModel) -> None:
        self._headers["x-slar-model"] = _header_value(model.name)

    def keep_alive(self) -> None:
        """For a stream, until `close`."""
        if self._quiet and (self._ping is None or self._ping.done()):
            self._ping = asyncio.create_task(self._write(b": keep-alive\n\n", more=True))
        self._quiet = self._timer is not None
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_S / 2, self.keep_alive)

    def close(self) -> None:
        for pending in (self._timer, self._ping):
            if pending:
                pending.cancel()

    async def stream(self, events: bytes, *, more: bool) -> None:
        self._quiet = False
        if not more and self._timer:
            self._timer.cancel()
        if self._ping:
            await self._ping
        await self._write(events, more=more)

    async def _write(self, events: bytes, *, more: bool) -> None:
        if not self._opened:
            self._opened = True
            await self._logged
            await start_reply(self._send, 200, STREAM_HEADERS | self._headers)
        await self._send({"type": "http.response.body", "body": events, "more_body": more})

    async def whole(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        await self._logged
        await send_reply(self._send, status, body, {"content-type": "application/json", **self._headers, **headers})

    async def fail(self, status: int, error: dict[str, Any], headers: dict[str, str], events: bytes = b"") -> None:
        """In an open stream, as an event: an SDK takes a stream that simply stops for a whole answer."""
        if self.resumes and status >= 429:  # With its whole history, it could go elsewhere.
            error = {**error, **self._protocol.start_over}
        if self._opened or self._ping:
            await self.stream(events + self._protocol.error_event(status, error), more=False)
        else:
            self.close()
            await self.whole(status, write_json(self._protocol.error_body(status, error)), headers)
