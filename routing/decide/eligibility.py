"""Which models of a pool can take a request."""

import asyncio
from collections.abc import Sequence

from routing.decide.choose import Ask
from routing.http.errors import Refusal
from routing.models import LanguageModel
from routing.process.config_cache import LiveTask
from routing.process.limits import SHARE_EVERY_S, Limits
from routing.prompts.request import RouterRequest
from routing.upstream.client import Endpoint
from routing.upstream.endpoints import Endpoints
from routing.upstream.protocols import PROTOCOLS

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
    live: LiveTask, request: RouterRequest, allowed: list[int] | None, endpoints: Endpoints | None
) -> list[bool]:
    """For each model of the pool, whether it is allowed, able, and has room. At least one is.

    With `endpoints` the service will make the call, so a model's endpoint must also be able to take it.
    """
    models = [model for model in live.pool if allowed is None or model.pk in allowed]
    if endpoints:
        models = callable_models(live, request, models, endpoints)
    for ability in request.needs:
        if not (models := [model for model in models if getattr(model, ability)]):
            raise _unsupported(*_ASKED_FOR[ability])
    sizes = {model.pk: endpoints.context_tokens(model) if endpoints else model.context_tokens for model in models}
    # Clients often name a limit far above any real answer, so room for all of it is preferred and not required.
    for tokens in (request.input_tokens + max(request.max_output_tokens, 0), request.input_tokens):
        if roomy := {pk for pk, size in sizes.items() if size is None or tokens <= size}:
            return [model.pk in roomy for model in live.pool]
    param, largest = request.params["input"], max(size or 0 for size in sizes.values())
    message = f"{param}: about {request.input_tokens:,} tokens, but the largest context on offer holds {largest:,}."
    raise Refusal(400, "context_length_exceeded", message, param=param)


def endpoints_for(request: RouterRequest, model: LanguageModel, endpoints: Endpoints) -> list[Endpoint]:
    """Those of a model that can take the request."""
    found = endpoints.of(model, request.protocol)
    if request.account:
        found = [each for each in found if each.address.account == request.account]
    return [each for each in found if each.quirks.many_choices] if request.many_choices else found


def callable_models(
    live: LiveTask, request: RouterRequest, models: list[LanguageModel], endpoints: Endpoints
) -> list[LanguageModel]:
    if able := [model for model in models if endpoints_for(request, model, endpoints)]:
        return able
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


async def keep_available(ask: Ask, by_model: Sequence[Sequence[Endpoint]], limits: Limits) -> None:
    """Leave out the models that are full or resting. A request that must stay waits, and is tried even in a rest."""
    if ask.stays_on is not None:
        for _ in range(round(TOOL_LOOP_WAIT_S / SHARE_EVERY_S)):
            if any(map(limits.has_room, by_model[ask.stays_on])):
                break
            await asyncio.sleep(SHARE_EVERY_S)
        else:
            ask.stays_on = None
    free = [list(filter(limits.has_room, some)) if ok else [] for ok, some in zip(ask.eligible, by_model, strict=True)]
    if not any(free):
        raise all_busy()
    fit = [any(at == ask.stays_on or not each.breaker.resting for each in some) for at, some in enumerate(free)]
    ask.eligible = fit if any(fit) else list(map(bool, free))
