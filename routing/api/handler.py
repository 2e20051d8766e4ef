"""Serves the django-ninja API without Django's request cycle, which starts a thread for every request."""

import io
from collections.abc import Collection, Sequence
from functools import partial

from django.core.handlers.asgi import ASGIRequest
from django.urls import ResolverMatch, URLPattern, URLResolver
from django.urls.exceptions import Resolver404
from django.urls.resolvers import RoutePattern

from routing.http.asgi import (
    AsgiScope,
    Receive,
    Send,
    header,
    refusing,
    secret_of,
    send_chunks,
    send_reply,
    while_connected,
)
from routing.http.bodies import read_body
from routing.http.cors import allow_preflight, shared_with
from routing.http.errors import Refusal
from routing.process.config_cache import Caller
from routing.process.runtime import Runtime, runtime_of


class ApiRequest(ASGIRequest):
    runtime: Runtime
    caller: Caller


class ApiHandler:
    """Every view behind it is asynchronous and needs a key, which is checked before the body is read."""

    def __init__(self, urlpatterns: Sequence[URLPattern | URLResolver], browser_paths: Collection[str]) -> None:
        self._resolver = URLResolver(RoutePattern("/"), list(urlpatterns))
        self._browser_paths = browser_paths

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        path, runtime = scope["path"].removesuffix("/"), runtime_of(scope)
        try:
            match = self._resolver.resolve(path)
        except Resolver404:
            raise Refusal(404, "unknown_path", "There is no such call. They are listed at /api/v1/docs.") from None
        origin = header(scope, b"origin") if path in self._browser_paths else ""
        if origin and scope["method"] == "OPTIONS":  # A browser asks without the key, so any key's origin will do.
            if origin not in runtime.config.origins:
                await runtime.refresh()
            await allow_preflight(shared_with(origin, runtime.config.origins, send))
            return
        caller = await runtime.caller(secret_of(scope))
        if origin and (caller.key.origins or origin in runtime.config.origins):
            send = shared_with(origin, caller.key.origins.split(), send)
        await refusing(partial(_answer, match, caller))(scope, receive, send)  # Here, so that a page can read errors.


async def _answer(match: ResolverMatch, caller: Caller, scope: AsgiScope, receive: Receive, send: Send) -> None:
    request = ApiRequest(scope, io.BytesIO())
    request._body = await read_body(scope, receive)
    request.runtime, request.caller = runtime_of(scope), caller
    response = await match.func(request, **match.kwargs)
    if response.status_code == 405:
        raise Refusal(
            405, "wrong_method", f"This call takes {response['Allow']}.", headers={"Allow": response["Allow"]}
        )
    if response.streaming:
        await while_connected(scope, send_chunks(send, response.streaming_content, response.headers))
    else:
        await send_reply(send, response.status_code, response.content, response.headers)
