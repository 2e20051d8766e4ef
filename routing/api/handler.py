"""Serves the django-ninja API without Django's request cycle, which starts a thread for every request."""

import io
from collections.abc import Sequence

from django.core.handlers.asgi import ASGIRequest
from django.urls import URLPattern, URLResolver
from django.urls.exceptions import Resolver404
from django.urls.resolvers import RoutePattern

from routing.http.asgi import AsgiScope, Receive, Send, read_body, secret_of, send_reply
from routing.http.errors import Refusal
from routing.process.config_cache import Caller
from routing.process.runtime import Runtime, runtime_of


class ApiRequest(ASGIRequest):
    runtime: Runtime
    caller: Caller


class ApiHandler:
    """Every view behind it is asynchronous and needs a key, which is checked before the body is read."""

    def __init__(self, urlpatterns: Sequence[URLPattern | URLResolver]) -> None:
        self._resolver = URLResolver(RoutePattern("/"), list(urlpatterns))

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        try:
            view, _, arguments = self._resolver.resolve(scope["path"].removesuffix("/"))
        except Resolver404:
            raise Refusal(404, "unknown_path", "There is no such call. They are listed at /api/v1/docs.") from None
        runtime = runtime_of(scope)
        caller = await runtime.caller(secret_of(scope))
        request = ApiRequest(scope, io.BytesIO())
        request._body = await read_body(scope, receive)
        request.runtime, request.caller = runtime, caller
        response = await view(request, **arguments)
        if response.status_code == 405:
            raise Refusal(
                405, "wrong_method", f"This call takes {response['Allow']}.", headers={"Allow": response["Allow"]}
            )
        await send_reply(send, response.status_code, response.content, response.headers)
