"""OpenAI's Chat Completions, with a task's slug for the model. Bare ASGI: an open stream holds no thread."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from routing.decide.service import service_of
from routing.gateway.fallback import Fallback
from routing.gateway.protocols.chat import parse_request
from routing.http.asgi import AsgiScope, ClientLeft, Receive, Send, refusing, secret_of, send_json
from routing.http.bodies import read_body
from routing.http.errors import Refusal
from routing.models import Scope
from routing.process.config_cache import Caller, LiveTask
from routing.process.runtime import Runtime, runtime_of
from routing.upstream.client import Endpoints

COMPLETIONS = "/v1/chat/completions"
MODELS = "/v1/models"


@refusing
async def gateway(scope: AsgiScope, receive: Receive, send: Send) -> None:
    path = scope["path"].removesuffix("/")
    method = "POST" if path == COMPLETIONS else "GET" if f"{path}/".startswith(f"{MODELS}/") else None
    if method is None:
        raise Refusal(404, "unknown_path", f"The gateway serves POST {COMPLETIONS} and GET {MODELS}.")
    if scope["method"] != method:
        raise Refusal(405, "wrong_method", f"This call takes {method}.", headers={"Allow": method})
    runtime = runtime_of(scope)
    caller = await runtime.caller(secret_of(scope))
    caller.require(Scope.ROUTE)
    if path == COMPLETIONS:
        fallback = await _decide(scope, caller, await read_body(scope, receive))
        await _while_connected(receive, fallback.run(send))
    elif path == MODELS:
        await runtime.refresh()
        reachable = (live for live in runtime.config.live.values() if caller.reaches(live.task.pk))
        await send_json(send, 200, {"object": "list", "data": [_described(live) for live in reachable]})
    else:
        await send_json(send, 200, _described(await _live_task(runtime, caller, path.removeprefix(f"{MODELS}/"))))


def _described(live: LiveTask) -> dict[str, Any]:
    return {"id": live.task.slug, "object": "model", "created": 0, "owned_by": "slarconsole"}


async def _live_task(runtime: Runtime, caller: Caller, slug: str) -> LiveTask:
    config = await runtime.notice_tasks(slug)
    if slug not in config.tasks:
        message = f"model: there is no task named {slug[:100]!r}. GET {MODELS} lists them."
        raise Refusal(404, "model_not_found", message, param="model")
    return config.live_task(slug, caller, param="model")


async def _decide(scope: AsgiScope, caller: Caller, raw: bytes) -> Fallback:
    began, runtime, chat = time.monotonic(), runtime_of(scope), parse_request(scope, raw)
    endpoints: Endpoints = scope["state"]["endpoints"]
    live = await _live_task(runtime, caller, chat.body["model"])
    service = service_of(scope)
    admitted = service.admit(caller, live, chat.request, endpoints)
    decided, logged = await service.route_ahead(admitted)
    return Fallback(runtime, endpoints, caller.key, live, chat, admitted.conversation, decided, logged, began)


async def _while_connected(receive: Receive, work: Coroutine[Any, Any, None]) -> None:
    """Cancel `work` if the client leaves."""
    serving: asyncio.Task[Any] | None = asyncio.current_task()

    async def watch() -> None:
        await receive()  # With the body read, this returns only when the client has left or has its reply.
        if serving:
            serving.cancel()

    watcher = asyncio.create_task(watch())
    try:
        await work
    except asyncio.CancelledError:
        if watcher.done():
            raise ClientLeft from None
        raise
    finally:
        serving = None
