"""Sends each request to the lightest application that can serve it, and owns the process's runtime."""

import asyncio
from typing import Any

from django.urls import path as url_path

from feedback.alerts.watchdog import Watchdog
from feedback.api.metrics import metrics
from routing.api.handler import ApiHandler
from routing.decide.service import DecisionService
from routing.gateway.app import gateway
from routing.http.asgi import App, AsgiScope, Receive, Send, refusing, send_json
from routing.http.body_memory import BodyMemory
from routing.process.runtime import Runtime, runtime_of
from routing.upstream.endpoints import Endpoints
from slarconsole import api


class Dispatcher:
    def __init__(self, pages: Any) -> None:
        self._pages: App = pages
        self._api = refusing(ApiHandler([*api.urlpatterns, url_path("metrics", metrics)], api.BROWSER_PATHS))

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _lifespan(scope, receive, send)
        elif app := self._app_for(scope["path"]):
            await app(scope, receive, send)
        else:
            await self._pages(scope, receive, send)

    def _app_for(self, path: str) -> App | None:
        if path.startswith("/v1/"):
            return gateway
        if path.startswith("/api/") and path not in api.DESCRIPTION_PATHS:
            return self._api
        if path in ("/metrics", "/metrics/"):
            return self._api
        if path in ("/healthz", "/healthz/"):
            return _health
        return None


async def _lifespan(scope: AsgiScope, receive: Receive, send: Send) -> None:
    await receive()
    runtime = scope["state"]["runtime"] = Runtime()
    scope["state"]["decisions"] = DecisionService(runtime)
    endpoints = scope["state"]["endpoints"] = Endpoints()
    scope["state"]["body_memory"] = BodyMemory()
    await runtime.start()
    watchdog = asyncio.create_task(Watchdog(runtime).run())
    await send({"type": "lifespan.startup.complete"})
    await receive()
    watchdog.cancel()
    await asyncio.wait([watchdog])
    await endpoints.aclose()
    await runtime.close()
    await send({"type": "lifespan.shutdown.complete"})


async def _health(scope: AsgiScope, receive: Receive, send: Send) -> None:
    """Healthy means able to route, which a process still is while the database is away."""
    runtime = runtime_of(scope)
    ready = runtime.refreshed_at is not None
    report = {
        "status": "ok" if ready else "starting",
        "database": "ok" if ready and not runtime.writer.database_away else "away",
        "unlogged": sum(count.requests for count in runtime.unlogged.values()),
    }
    await send_json(send, 200 if ready else 503, report)
