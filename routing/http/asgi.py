"""The parts of HTTP that the API and the gateway share, on bare ASGI."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from routing.http.errors import Refusal, store_unavailable
from routing.log.database_threads import StoreUnavailable

logger = logging.getLogger(__name__)

AsgiScope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
App = Callable[[AsgiScope, Receive, Send], Awaitable[None]]


class ClientLeft(Exception):
    pass


def header(scope: AsgiScope, name: bytes) -> str:
    """A request header by its lower-case name; empty if it is absent."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


def secret_of(scope: AsgiScope) -> str:
    """The API key, sent as a bearer token or as the password of Basic authentication."""
    scheme, _, credentials = header(scope, b"authorization").strip().partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    return credentials.strip() if scheme.lower() == "bearer" else ""


def client_left(scope: AsgiScope) -> asyncio.Future[None]:
    """Done once the request's connection is closed. It belongs to the server, so it is never to be cancelled."""
    left: asyncio.Future[None] = scope["state"]["client_left"]
    return left


async def while_connected(scope: AsgiScope, work: Awaitable[None]) -> None:
    """Cancels `work` and raises ClientLeft if the client leaves, which `send` would not show."""
    left, serving = client_left(scope), asyncio.current_task()

    def stop(_: object) -> None:
        if serving:
            serving.cancel()

    left.add_done_callback(stop)
    try:
        await work
    except asyncio.CancelledError:
        if left.done():
            raise ClientLeft from None
        raise
    finally:
        serving = None
        left.remove_done_callback(stop)


async def start_reply(send: Send, status: int, headers: Mapping[str, str]) -> None:
    fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": fields})


async def send_reply(send: Send, status: int, body: bytes, headers: Mapping[str, str]) -> None:
    await start_reply(send, status, {**headers, "content-length": str(len(body))})
    await send({"type": "http.response.body", "body": body})


async def send_chunks(send: Send, chunks: AsyncIterable[bytes], headers: Mapping[str, str]) -> None:
    await start_reply(send, 200, headers)
    async for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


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
