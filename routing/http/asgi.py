"""The parts of HTTP that the API and the gateway share, on bare ASGI."""

import base64
import logging
from collections.abc import Awaitable, Callable, Mapping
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

MAX_BODY_BYTES = 64 * 2**20  # Several million tokens of text, or a few large images.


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


async def read_body(scope: AsgiScope, receive: Receive) -> bytes:
    size = int(header(scope, b"content-length") or 0)
    chunks: list[bytes] = []
    received = 0
    while max(size, received) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientLeft
        chunks.append(message.get("body", b""))
        received += len(chunks[-1])
        if not message.get("more_body") and received <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise Refusal(413, "body_too_large", f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.")


async def start_reply(send: Send, status: int, headers: Mapping[str, str]) -> None:
    fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": fields})


async def send_reply(send: Send, status: int, body: bytes, headers: Mapping[str, str]) -> None:
    await start_reply(send, status, {**headers, "content-length": str(len(body))})
    await send({"type": "http.response.body", "body": body})


async def send_json(send: Send, status: int, document: object, headers: Mapping[str, str] | None = None) -> None:
    await send_reply(send, status, orjson.dumps(document), {"content-type": "application/json", **(headers or {})})


async def send_refusal(send: Send, refusal: Refusal) -> None:
    await send_json(send, refusal.status, refusal.body, refusal.headers)


def refusing(app: App) -> App:
    """`app`, with whatever it raises sent as an error in OpenAI's shape."""

    async def guarded(scope: AsgiScope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except ClientLeft:
            pass
        except Refusal as refusal:
            await send_refusal(send, refusal)
        except StoreUnavailable:
            await send_refusal(send, store_unavailable())
        except Exception:
            logger.exception("%s %r failed", scope["method"], scope["path"])
            await send_refusal(send, Refusal(500, "internal_error", "The service failed; its log has the cause."))

    return guarded
