"""The calls that a protocol's clients make beside asking for a reply. They have no decision."""

from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

from routing import clock
from routing.decide.bindings import Home, stored_response
from routing.decide.eligibility import allowed_ids, reach_of
from routing.engine.costs import Tokens
from routing.gateway.line import STREAM_HEADERS
from routing.gateway.request import GatewayRequest, call_of
from routing.http.asgi import AsgiScope, Send, send_reply, start_reply
from routing.http.errors import Refusal
from routing.ids import tag_of
from routing.log.database_threads import StoreUnavailable
from routing.log.outcomes import outcome_records
from routing.models import Outcome
from routing.process.config_cache import Caller, LiveTask
from routing.process.runtime import Runtime, runtime_of
from routing.upstream.client import Endpoint
from routing.upstream.documents import write_json
from routing.upstream.endpoints import Endpoints, endpoints_of
from routing.upstream.failures import Failure
from routing.upstream.protocols import RESPONSES
from routing.upstream.protocols.responses import LOGPROBS
from routing.upstream.replies import table
from routing.upstream.sse import named_event

MAX_COUNTING_TRIES = 2


async def _send_document(send: Send, status: int, document: Any) -> None:
    await send_reply(send, status, write_json(document), {"content-type": "application/json"})


async def count_tokens(send: Send, endpoints: Endpoints, live: LiveTask, asked: GatewayRequest, path: str) -> None:
    """As the task's pinned or safe model counts them. Many servers cannot count, and then it is our estimate."""
    reach = reach_of(live, asked.request, allowed_ids(live, asked.request), endpoints)
    first = live.task.pinned_model_id or live.pool[live.terms.safe].pk
    able = sorted((each for some in reach for each in some), key=lambda each: each.model.pk != first)
    for endpoint in [each for each in able if not each.breaker.resting][:MAX_COUNTING_TRIES]:
        with suppress(Failure):
            async with aclosing(endpoint.forward("POST", path, asked.call)) as documents:
                if "input_tokens" in table(counted := await anext(documents, None)):
                    await _send_document(send, 200, counted)
                    return
    await _send_document(send, 200, {"input_tokens": asked.request.input_tokens, "estimated": True})


async def serve_stored(scope: AsgiScope, send: Send, caller: Caller, response_id: str, action: str) -> None:
    """Retrieves, cancels or deletes a response at the endpoint that made it."""
    runtime, streaming = runtime_of(scope), False
    home = await stored_response(runtime, caller.key, response_id)
    endpoint = _endpoint_of(home, runtime, endpoints_of(scope))
    path = f"/{quote(home.stored_as or '', safe='')}{action}"
    try:
        async with aclosing(endpoint.forward(scope["method"], path, call_of(scope, RESPONSES, {}))) as arrivals:
            async for arrived in arrivals:
                events = [each for each in arrived if isinstance(each, dict)] if isinstance(arrived, list) else None
                for response in (
                    [table(arrived)] if events is None else [table(each.get("response")) for each in events]
                ):
                    await _take_over(response, response_id, home, runtime, endpoint)
                if events is None:
                    await _send_document(send, 200, arrived)
                    return
                if not streaming:
                    streaming = True
                    await start_reply(send, 200, STREAM_HEADERS)
                await send(
                    {"type": "http.response.body", "body": b"".join(map(named_event, events)), "more_body": True}
                )
        ending = b""
    except Failure as failure:
        status = 404 if failure.own_status == 404 else failure.status
        error = failure.error | {"message": failure.error["message"].replace(home.stored_as, response_id)}
        if not streaming:
            await _send_document(send, status, RESPONSES.error_body(status, error))
            return
        ending = RESPONSES.error_event(status, error)
    if not streaming:
        await start_reply(send, 200, STREAM_HEADERS)
    await send({"type": "http.response.body", "body": ending})


def _endpoint_of(home: Home, runtime: Runtime, endpoints: Endpoints) -> Endpoint:
    """Failing its account, its model may only have moved to another address."""
    model = runtime.config.models.get(home.last.model_id)
    if not (model and (able := endpoints.of(model, RESPONSES.name))):
        raise Refusal(410, "endpoint_gone", "The endpoint that holds this response is no longer configured.")
    return min(able, key=lambda each: (each.name != home.last.endpoint, each.address.account != home.account))


async def _take_over(response: dict[str, Any], ours: str, home: Home, runtime: Runtime, endpoint: Endpoint) -> None:
    """Gives a response our ids. One that ended in the background has only now told its cost."""
    if response.get("id") != home.stored_as:
        return
    if response.get("background") and response.get("usage"):
        with suppress(StoreUnavailable):
            await _log_again(UUID(ours), dict(response), runtime, endpoint)
    response["id"] = ours
    if response.get("previous_response_id"):
        response["previous_response_id"] = home.follows


async def _log_again(decision_id: UUID, response: dict[str, Any], runtime: Runtime, endpoint: Endpoint) -> None:
    await runtime.writer.drained()
    outcome = await runtime.query(Outcome.objects.filter(pk=decision_id, usage_estimated=True).first)
    task = runtime.config.task_by_id(tag_of(decision_id).task_id)
    if not (outcome and task):
        return
    reply = RESPONSES.reply({"include": [LOGPROBS]})
    try:
        reply.take_whole(response)
    except Failure:
        outcome.failed = response.get("status") != "cancelled"
    if reply.pending:
        return
    usage = reply.usage(lambda: Tokens(outcome.input_tokens, 0))
    outcome.input_tokens, outcome.output_tokens, outcome.cached_tokens, outcome.cache_write_tokens = map(
        int, usage.tokens
    )
    outcome.cache_write_lifetimes, outcome.usage_estimated = usage.lifetimes, usage.estimated
    outcome.reported_at, outcome.called_tools = clock.now(), reply.call_id is not None
    outcome.abandoned = not (reply.finished or outcome.failed)
    await runtime.writer.commit(outcome_records(outcome, task, endpoint.model, reply.text if reply.finished else None))
