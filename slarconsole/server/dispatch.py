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
from routing.process.runtime import Runtime, runtime_of
from routing.upstream.client import Endpoints
from slarconsole import api


class Dispatcher:
    def __init__(self, pages: Any) -> None:
        self._pages: App = pages
        self._api = refusing(ApiHandler([*api.urlpatterns, url_path("metrics", metrics)]))

    async def __call__(self, scope: AsgiScope, receive: Receive, send: Send) -> None:
        app = _lifespan if scope["type"] == "lifespan" else self._app_for(scope["path"])
        await app(scope, receive, send)

    def _app_for(self, path: str) -> App:
        if path.startswith("/v1/"):
            return gateway
        if path.startswith("/api/") and path not in api.DESCRIPTION_PATHS:
            return self._api
        if path in ("/metrics", "/metrics/"):
            return self._api
        if path in ("/healthz", "/healthz/"):
            return _health
        return self._pages


async def _lifespan(scope: AsgiScope, receive: Receive, send: Send) -> None:
    await receive()
    runtime = scope["state"]["runtime"] = Runtime()
    scope["state"]["decisions"] = DecisionService(runtime)
    endpoints = scope["state"]["endpoints"] = Endpoints()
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
