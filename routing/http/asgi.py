"""The parts of HTTP that the API and the gateway share, on bare ASGI."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, cast

import orjson

from routing.http.errors import Refusal, store_unavailable
from routing.log.database_threads import StoreUnavailable

logger = logging.getLogger(__name__)

AsgiScope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
App = Callable[[AsgiScope, Receive, Send], Awaitable[None]]

SEND_TIMEOUT_S = 30


class ClientLeft(Exception):
    pass


def header(scope: AsgiScope, name: bytes) -> str:
    """A request header by its lower-case name; empty if it is absent."""
    return next((value.decode("latin-1") for key, value in scope["headers"] if key == name), "")


def secret_of(scope: AsgiScope) -> str:
    """The API key, sent as a bearer token or as the password of Basic authentication."""
    scheme, _, credentials = header(scope, b"authorization").strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


def with_send_timeout(send: Send) -> Send:
    """A client that stops reading counts as gone, or it would hold a model's slot and its body's memory for ever."""
    loop, timed_out = asyncio.get_running_loop(), False

    def give_up(sender: "asyncio.Task[Any]") -> None:
        nonlocal timed_out
        timed_out = True
        sender.cancel()

    async def sending(message: Mapping[str, Any]) -> None:
        if timed_out:
            raise ClientLeft
        sender = cast("asyncio.Task[Any]", asyncio.current_task())
        timer = loop.call_later(SEND_TIMEOUT_S, give_up, sender)  # asyncio.timeout costs six times as much.
        try:
            await send(message)
        except asyncio.CancelledError:
            if timed_out and not sender.uncancel():
                raise ClientLeft from None
            raise
        finally:
            timer.cancel()

    return sending


async def start_reply(send: Send, status: int, headers: Mapping[str, str]) -> None:
    fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": fields})


async def send_reply(send: Send, status: int, body: bytes, headers: Mapping[str, str]) -> None:
    await start_reply(send, status, {**headers, "content-length": str(len(body))})
    await send({"type": "http.response.body", "body": body})


async def send_chunks(send: Send, receive: Receive, chunks: AsyncIterable[bytes], headers: Mapping[str, str]) -> None:
    """For a request whose body has been read. It stops when the client leaves, which `send` would not show."""
    left = asyncio.ensure_future(receive())
    try:
        await start_reply(send, 200, headers)
        async for chunk in chunks:
            if left.done():
                raise ClientLeft
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})
    finally:
        left.cancel()


async def send_json(send: Send, status: int, document: object, headers: Mapping[str, str] | None = None) -> None:
    await send_reply(send, status, orjson.dumps(document), {"content-type": "application/json", **(headers or {})})


def refusing(app: App, shaped: Callable[[int, Any], Any] = lambda status, error: {"error": error}) -> App:
    """`app`, with whatever it raises sent as an error: in OpenAI's shape, or as `shaped` turns that into another."""

    async def guarded(scope: AsgiScope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
            return
        except ClientLeft:
            return
        except Refusal as raised:
            refusal = raised.with_traceback(None)
        except StoreUnavailable:
            refusal = store_unavailable()
        except Exception:
            logger.exception("%s %r failed", scope["method"], scope["path"])
            refusal = Refusal(500, "internal_error", "The service failed; its log has the cause.")
        await send_json(send, refusal.status, shaped(refusal.status, refusal.body["error"]), refusal.headers)

    return guarded
