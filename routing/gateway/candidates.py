"""Which models of a pool can take a request."""

import asyncio
from collections.abc import Sequence

from routing.decide.choose import Ask
from routing.decide.eligibility import too_long
from routing.gateway.protocols.chat import ChatRequest
from routing.http.errors import Refusal
from routing.models import LanguageModel
from routing.process.config_cache import LiveTask
from routing.process.limits import SHARE_EVERY_S, Limits
from routing.upstream.client import Endpoints

TOOL_LOOP_WAIT_S = 5.0
_ASKED_FOR = {
    "supports_tools": ("tools", "tools"),
    "supports_images": ("images", "messages"),
    "supports_structured_output": ("structured output", "response_format"),
}


def all_busy() -> Refusal:
    message = "Every model that could take this request is at its concurrency limit. Retry in a moment."
    return Refusal(429, "models_busy", message, headers={"Retry-After": "1"})


def _unsupported(what: str, param: str) -> Refusal:
    return Refusal(400, "unsupported_request", f"{param}: none of the models on offer supports {what}.", param=param)


def fitting_models(live: LiveTask, chat: ChatRequest, allowed: list[int] | None, endpoints: Endpoints) -> list[bool]:
    """For each model of the pool, whether it is allowed, able, and has room. At least one is."""
    models = [model for model in live.pool if model.base_url and (allowed is None or model.pk in allowed)]
    if not models:
        message = f"None of the models on offer in the task {live.task.slug!r} has a base URL for the gateway to call."
        raise Refusal(503, "no_endpoint", message, headers={"x-should-retry": "false"})
    for ability in chat.needs:
        if not (models := [model for model in models if getattr(model, ability)]):
            raise _unsupported(*_ASKED_FOR[ability])
    if chat.many_choices and not (models := [model for model in models if endpoints[model].quirks.many_choices]):
        raise _unsupported("more than one choice", "n")
    sizes = {model.pk: model.context_tokens or endpoints[model].quirks.context_tokens for model in models}
    # Clients often name a limit far above any real answer, so room for all of it is preferred and not required.
    for tokens in (chat.input_tokens + max(chat.max_output_tokens, 0), chat.input_tokens):
        if roomy := {pk for pk, size in sizes.items() if size is None or tokens <= size}:
            return [model.pk in roomy for model in live.pool]
    raise too_long(chat.input_tokens, max(size or 0 for size in sizes.values()), param="messages")


async def keep_available(ask: Ask, pool: Sequence[LanguageModel], endpoints: Endpoints, limits: Limits) -> None:
    """Leave out the models that are full or resting. A tool loop waits for its model, and tries it even in a rest."""
    if ask.stays_on is not None:
        for _ in range(round(TOOL_LOOP_WAIT_S / SHARE_EVERY_S)):
            if limits.has_room(pool[ask.stays_on]):
                break
            await asyncio.sleep(SHARE_EVERY_S)
        else:
            ask.stays_on = None
    free = [ok and limits.has_room(model) for ok, model in zip(ask.eligible, pool, strict=True)]
    if not any(free):
        raise all_busy()
    fit = [ok and (at == ask.stays_on or not endpoints[pool[at]].breaker.resting) for at, ok in enumerate(free)]
    ask.eligible = fit if any(fit) else free
