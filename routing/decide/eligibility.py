"""Which models of a pool can take a request."""

import asyncio
from collections.abc import Sequence
from math import inf

from routing.decide.choose import Ask
from routing.http.errors import Refusal
from routing.process.config_cache import LiveTask
from routing.process.limits import SHARE_EVERY_S, Limits
from routing.prompts.request import RouterRequest
from routing.upstream.client import Endpoint
from routing.upstream.endpoints import Endpoints, context_tokens_of
from routing.upstream.protocols import PROTOCOLS

Reach = Sequence[Sequence[Endpoint]]  # For each model of a pool, its endpoints that can take a request.

TOOL_LOOP_WAIT_S = 5.0
_ASKED_FOR = {
    "supports_tools": ("tools", "tools"),
    "supports_images": ("images", "messages"),
    "supports_structured_output": ("structured output", "response_format"),
}


def allowed_ids(live: LiveTask, request: RouterRequest) -> list[int] | None:
    """The ids of the task's models that the request allows, its judge and verifier included. None: no limit."""
    if (allow := request.allow) is None:
        return None
    if not any(model.name in allow for model in live.pool):
        param, names = request.params["allow"], ", ".join(model.name for model in live.pool)
        message = f"{param}: it names none of the models that the task can use now ({names})."
        raise Refusal(422, "no_allowed_model", message, param=param)
    readers = filter(None, (live.task.judge_model, live.task.verifier_model))
    return [model.pk for model in dict.fromkeys([*live.pool, *readers]) if model.name in allow]


def eligible_models(
    live: LiveTask, request: RouterRequest, allowed: list[int] | None, reach: Reach | None
) -> list[bool]:
    """For each model of the pool, whether it is allowed, able, and has room. At least one is.

    With `reach` the service will make the call, and has already left out the models that are not allowed.
    """
    if reach is None:
        sizes = [each.context_tokens or inf if allowed is None or each.pk in allowed else 0 for each in live.pool]
    else:
        sizes = [context_tokens_of(some) or inf if some else 0 for some in reach]
    for ability in request.needs:
        if not any(
            sizes := [size if getattr(each, ability) else 0 for each, size in zip(live.pool, sizes, strict=True)]
        ):
            raise _unsupported(*_ASKED_FOR[ability])
    # Clients often name a limit far above any real answer, so room for all of it is preferred and not required.
    for tokens in (request.input_tokens + max(request.max_output_tokens, 0), request.input_tokens):
        if tokens <= max(sizes):
            return [0 < size >= tokens for size in sizes]
    param, largest = request.params["input"], max(sizes)
    message = f"{param}: about {request.input_tokens:,} tokens, but the largest context on offer holds {largest:,}."
    raise Refusal(400, "context_length_exceeded", message, param=param)


def reach_of(live: LiveTask, request: RouterRequest, allowed: list[int] | None, endpoints: Endpoints) -> Reach:
    """Raises Refusal unless some endpoint can take the request."""
    reach = [
        endpoints.of(each, request.protocol) if allowed is None or each.pk in allowed else [] for each in live.pool
    ]
    if request.account:
        reach = [[each for each in some if each.address.account == request.account] for some in reach]
    if request.many_choices:
        reach = [[each for each in some if each.quirks.many_choices] for some in reach]
    if any(reach):
        return reach
    models = [model for model in live.pool if allowed is None or model.pk in allowed]
    none = f"None of the models on offer in the task {live.task.slug!r}"
    if not any(endpoints.of(model) for model in models):
        message = f"{none} has a base URL for the gateway to call."
        raise Refusal(503, "no_endpoint", message, headers={"x-should-retry": "false"})
    if not any(endpoints.of(model, request.protocol) for model in models):
        spoken = {protocol.path for model in models for each in endpoints.of(model) for protocol in each.protocols}
        message = (
            f"{none} has an endpoint that speaks {PROTOCOLS[str(request.protocol)].title}, and the gateway translates "
            f'nothing. If an endpoint does speak it, add "{request.protocol}" to that model\'s protocols. Otherwise '
            f"have the client call {' or '.join(f'/v1{path}' for path in sorted(spoken))}."
        )
        raise Refusal(400, "unsupported_protocol", message, param="model")
    if request.many_choices:
        raise _unsupported("more than one choice", "n")
    message = f"{none} is served by the account that holds the response, conversation or file that the request names."
    raise Refusal(400, "unsupported_request", message)


def all_busy() -> Refusal:
    message = "Every model that could take this request is at its concurrency limit. Retry in a moment."
    return Refusal(429, "models_busy", message, headers={"Retry-After": "1"})


def _unsupported(what: str, param: str) -> Refusal:
    return Refusal(400, "unsupported_request", f"{param}: none of the models on offer supports {what}.", param=param)


async def keep_available(ask: Ask, reach: Reach, limits: Limits) -> None:
    """Leave out the models that are full or resting. A request that must stay waits, and is tried even in a rest."""
    if ask.stays_on is not None:
        for _ in range(round(TOOL_LOOP_WAIT_S / SHARE_EVERY_S)):
            if any(map(limits.has_room, reach[ask.stays_on])):
                break
            await asyncio.sleep(SHARE_EVERY_S)
        else:
            ask.stays_on = None
    free, fit = [False] * len(reach), [False] * len(reach)
    for at, some in enumerate(reach):
        for endpoint in some if ask.eligible[at] else ():
            if limits.has_room(endpoint):
                free[at] = True
                fit[at] |= at == ask.stays_on or not endpoint.breaker.resting
    if not any(free):
        raise all_busy()
    ask.eligible = fit if any(fit) else free
