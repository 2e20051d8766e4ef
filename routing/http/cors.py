"""Lets the pages of the origins that a key names call the service from a browser."""

from collections.abc import Collection, Mapping
from typing import Any

from routing.http.asgi import Send, start_reply
from routing.http.errors import Refusal

PREFLIGHT_HEADERS = {
    "access-control-allow-methods": "POST",
    "access-control-allow-headers": "authorization, content-type",
    "access-control-max-age": "3600",
}


def shared_with(origin: str, allowed: Collection[str], send: Send) -> Send:
    """`send`, with the header that lets a page of `origin` read the reply."""
    if origin not in allowed:
        message = f"The origin {origin[:100]!r} is not allowed. Add it to the browser origins of the page's API key."
        raise Refusal(403, "origin_not_allowed", message)
    added = [(b"access-control-allow-origin", origin.encode()), (b"vary", b"origin")]

    async def sharing(message: Mapping[str, Any]) -> None:
        await send({**message, "headers": [*message["headers"], *added]} if "headers" in message else message)

    return sharing


async def allow_preflight(send: Send) -> None:
    await start_reply(send, 204, PREFLIGHT_HEADERS)
    await send({"type": "http.response.body"})
