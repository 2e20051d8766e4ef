"""Uvicorn as the application needs it: it tells when a client has left, drops one that stalls, and copies less."""

import asyncio
from typing import Any

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

KEEP_ALIVE_S = 75  # Longer than clients and proxies keep an idle connection, so they never send on a closing one.
SEND_TIMEOUT_S = 30
STREAM_GRACE_S = 30
MAX_HELD_BYTES = 2**14


class _JoinedWrites:
    """Sends what a reply writes in its first turn of the event loop together. A packet costs far more than a copy."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._held: list[bytes] | None = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._held is None:
            self._transport.write(data)
            return
        if not self._held:
            self._loop.call_soon(self.flush)
        self._held.append(data)
        if len(data) > MAX_HELD_BYTES:  # Only the transport can make a long reply wait for its reader.
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, None
        if held and not self.is_closing():
            self._transport.writelines(held)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class ClientConnection(HttpToolsProtocol):
    """Noticed here, a client that leaves or stalls costs the other requests nothing."""

    _stall_check: asyncio.TimerHandle | None = None
    _writes: _JoinedWrites | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._left = self.loop.create_future()
        self.app_state = self.app_state | {"client_left": self._left}

    def connection_lost(self, exc: Exception | None) -> None:
        self._left.set_result(None)
        self._end_stall_check()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        """Java's client offers HTTP/2 with each request, and the parser skips the body of one that has an offer."""
        self._unset_keepalive_if_required()
        while True:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as offer:
                if self.parser.get_method() == b"CONNECT":
                    break
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn has it.
            except HttpParserError:
                break
        self.send_400_response("Invalid HTTP request received.")

    def _should_upgrade(self) -> bool:
        """So that uvicorn leaves every request with an offer to `data_received`."""
        return True

    def _head_without_offer(self) -> bytes:
        first = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return b"\r\n".join([first, *(b"%s: %s" % each for each in self.headers if each[0] != b"upgrade"), b"", b""])

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if not self.parser.should_upgrade():
            self.cycle.transport = self._writes = _JoinedWrites(self.transport, self.loop)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        """Most bodies come in one piece, which uvicorn would copy into a bytearray and out again."""
        cycle: Any = self.cycle
        if not cycle.body:
            cycle.body = b""
        elif type(cycle.body) is bytes:
            cycle.body = bytearray(cycle.body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.pipeline:  # A large body pauses reading, and only a read shows that the client has left.
            self.flow.resume_reading()

    def shutdown(self) -> None:
        if self._writes:  # Uvicorn closes the connection at once if its reply is complete.
            self._writes.flush()
        super().shutdown()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_if_stalled(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._end_stall_check()

    def _drop_if_stalled(self, unsent_before: int | None) -> None:
        """Or it would hold a model's slot and its body's memory for ever."""
        if (unsent := self.transport.get_write_buffer_size()) == unsent_before:
            self.transport.abort()
        else:
            self._stall_check = self.loop.call_later(SEND_TIMEOUT_S, self._drop_if_stalled, unsent)

    def _end_stall_check(self) -> None:
        if self._stall_check:
            self._stall_check.cancel()


def web_server(grace_s: int = STREAM_GRACE_S) -> uvicorn.Server:
    """`grace_s`: how long open requests may go on once it is told to stop."""
    config = uvicorn.Config(
        "slarconsole.asgi:application",
        http=ClientConnection,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=grace_s,
    )
    config.load()
    return uvicorn.Server(config)
