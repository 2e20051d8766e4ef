"""The providers' own APIs, with a task's slug for the model. Bare ASGI: an open stream holds no thread."""

import re
import time
from dataclasses import replace
from typing import Any

from routing.decide.bindings import Home, bound_by
from routing.decide.replacing import rejected_by_id, rejected_in
from routing.decide.service import service_of
from routing.gateway.calls import Calls
from routing.gateway.fallback import Fallback
from routing.gateway.line import Line
from routing.gateway.request import GatewayRequest, parse_request
from routing.gateway.side_calls import count_tokens, serve_stored
from routing.http.asgi import AsgiScope, Receive, Send, header, refusing, secret_of, send_json, while_connected
from routing.http.bodies import read_body
from routing.http.errors import Refusal
from routing.models import Scope
from routing.process.config_cache import Caller, LiveTask
from routing.process.runtime import Runtime, runtime_of
from routing.upstream.endpoints import endpoints_of
from routing.upstream.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES

MODELS = "/v1/models"
REPLIES = {f"/v1{each.path}": each for each in PROTOCOLS.values()}
COUNTS = {"/v1/messages/count_tokens": MESSAGES, "/v1/responses/input_tokens": RESPONSES}
STORED = re.compile(r"/v1/responses/([^/]+)(|/cancel|/input_items)")
STORED_METHODS = {"": ("GET", "DELETE"), "/cancel": ("POST",), "/input_items": ("GET",)}


async def gateway(scope: AsgiScope, receive: Receive, send: Send) -> None:
    """A client hears of errors in its own protocol."""
    await _APPS[MESSAGES if scope["path"].startswith("/v1/messages") else CHAT](scope, receive, send)


async def _serve(scope: AsgiScope, receive: Receive, send: Send) -> None:
    path = scope["path"].removesuffix("/")
    if scope["method"] not in (methods := _methods_of(path)):
        raise Refusal(405, "wrong_method", f"This call takes {methods[0]}.", headers={"Allow": ", ".join(methods)})
    runtime = runtime_of(scope)
    caller = await runtime.caller(secret_of(scope) or header(scope, b"x-api-key").strip())
    caller.require(Scope.ROUTE)
    if protocol := REPLIES.get(path):
        asked = parse_request(scope, protocol, await read_body(scope, receive))
        fallback = await _decide(scope, send, caller, asked)
        await while_connected(scope, fallback.run())
    elif protocol := COUNTS.get(path):
        asked = parse_request(scope, protocol, await read_body(scope, receive))
        live = await _live_task(runtime, caller, asked.body["model"])
        await _bind(scope, caller, live, asked)
        await count_tokens(send, endpoints_of(scope), live, asked, path[path.rindex("/") :])
    elif stored := STORED.fullmatch(path):
        await read_body(scope, receive)
        await while_connected(scope, serve_stored(scope, send, caller, *stored.groups()))
    elif path == MODELS:
        await runtime.refresh()
        reachable = [_described(live) for live in runtime.config.live.values() if caller.reaches(live.task.pk)]
        await send_json(send, 200, {"object": "list", "data": reachable, "has_more": False})
    else:
        await send_json(send, 200, _described(await _live_task(runtime, caller, path.removeprefix(f"{MODELS}/"))))


_APPS = {protocol: refusing(_serve, protocol.error_body) for protocol in (CHAT, MESSAGES)}


def _methods_of(path: str) -> tuple[str, ...]:
    if path in REPLIES or path in COUNTS:
        return ("POST",)
    if stored := STORED.fullmatch(path):
        return STORED_METHODS[stored[2]]
    if f"{path}/".startswith(f"{MODELS}/"):
        return ("GET",)
    hint = " Anthropic's SDKs take a base URL without /v1." if path.startswith("/v1/v1/") else ""
    raise Refusal(404, "unknown_path", f"The gateway serves POST {', '.join(REPLIES)} and GET {MODELS}.{hint}")


def _described(live: LiveTask) -> dict[str, Any]:
    """With the fields of both OpenAI's list and Anthropic's."""
    theirs = {"type": "model", "display_name": live.task.slug, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": live.task.slug, "object": "model", "created": 0, "owned_by": "slarconsole", **theirs}


async def _live_task(runtime: Runtime, caller: Caller, slug: str) -> LiveTask:
    config = await runtime.notice_tasks(slug)
    if slug not in config.tasks:
        message = f"model: there is no task named {slug[:100]!r}. GET {MODELS} lists them."
        raise Refusal(404, "model_not_found", message, param="model")
    return config.live_task(slug, caller, param="model")


async def _bind(scope: AsgiScope, caller: Caller, live: LiveTask, asked: GatewayRequest) -> Home | None:
    """Confines a request to the account that has what it names. Returns where its conversation began."""
    if not (request := asked.request).is_bound:
        return None
    home, account, continues = await bound_by(runtime_of(scope), caller.key, request)
    # If no model has that account any more, its address has probably moved.
    if any(each.address.account == account for model in live.pool for each in endpoints_of(scope).of(model)):
        request.account = account
    if home and continues:
        request.input_tokens += home.last.tokens
        request.repeated = home.last.tokens / max(request.input_tokens, 1)
    if home and request.previous_response:
        asked.call = replace(asked.call, body=asked.protocol.continuing(asked.call.body, home.stored_as))
    return home


async def _decide(scope: AsgiScope, send: Send, caller: Caller, asked: GatewayRequest) -> Fallback:
    began, runtime = time.monotonic(), runtime_of(scope)
    live = await _live_task(runtime, caller, asked.body["model"])
    home = await _bind(scope, caller, live, asked)
    service, endpoints = service_of(scope), endpoints_of(scope)
    rejected = None
    if name := asked.replaces:
        rejected = rejected_in(await rejected_by_id(runtime, [name]), name, live.task.pk, "X-Slar-Replaces")
    may_draft, last = live.task.cascade and asked.may_draft(live.task), home.last if home else None
    admitted = service.admit(caller, live, asked.request, endpoints, last, rejected=rejected, may_draft=may_draft)
    decided, logged = await service.route_ahead(admitted)
    line = Line(send, asked.protocol, decision_id := str(decided.decision.id), logged)
    line.resumes = bool(asked.request.previous_response)
    reach, warm = admitted.reach or (), admitted.conversation.warm
    calls = Calls(endpoints, reach, runtime.limits, live, asked, decision_id, warm, line.name)
    return Fallback(runtime, admitted, decided, logged, calls, line, began)
