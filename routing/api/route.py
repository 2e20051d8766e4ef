from collections.abc import Sequence
from typing import Annotated, Any, Self
from uuid import UUID

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, model_validator

from routing.api.handler import ApiRequest
from routing.api.schemas import (
    MAX_TEXT_CHARS,
    REFUSALS,
    Body,
    CallerId,
    ErrorOut,
    Items,
    Tokens,
    accepted,
    attempt_each,
    batch_reply,
    only,
    reply,
)
from routing.decide.choose import Ask, Decided
from routing.decide.conversations import Conversation, Turn
from routing.decide.eligibility import allowed_ids, eligible_models
from routing.http.errors import Refusal
from routing.models import Scope
from routing.process.config_cache import LiveTask
from routing.prompts import estimate_tokens, text_of

MAX_MESSAGES = 100_000
MAX_ALLOWED = 1000

router = Router(tags=["Route"])


class RouteIn(Body):
    task: CallerId = Field(description="The task's slug.", examples=["support"])
    prompt: Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS)] | None = None
    messages: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_MESSAGES)] | None = Field(
        None, description="A conversation in OpenAI's format, instead of `prompt`."
    )
    input_tokens: Tokens | None = Field(None, description="Estimated from the text when left out.")
    reference: CallerId | None = Field(None, description="Your own message id, to send feedback by.")
    conversation: CallerId | None = None
    user: CallerId | None = Field(None, description="An opaque id of the end user.")
    allow: Annotated[list[CallerId], Field(max_length=MAX_ALLOWED)] | None = Field(
        None, description="The only models that may see this request."
    )

    @model_validator(mode="after")
    def one_text(self) -> Self:
        if (self.prompt is None) == (self.messages is None):
            raise ValueError("send either prompt or messages, and not both")
        return self


class RouteOut(BaseModel):
    id: UUID
    model: str
    fallbacks: list[str] = Field(description="The models to try if the call fails, best first.")
    predicted_satisfaction: float
    explored: bool
    audit: bool = Field(description="Drawn for audit: send the response with the outcome, or a verdict later.")


class RouteBatchIn(Body):
    items: Items[RouteIn]


class RouteBatchOut(BaseModel):
    items: list[RouteOut | ErrorOut]


def _admitted(request: ApiRequest, body: RouteIn) -> tuple[LiveTask, Ask, Conversation]:
    config, caller = request.runtime.config, request.caller
    live = config.live_task(body.task, caller)
    text = body.prompt or text_of(body.messages or ())
    if not text:
        raise Refusal(422, "invalid_field", "messages: they have no content.", param="messages")
    tokens = estimate_tokens(text) if body.input_tokens is None else body.input_tokens
    allowed = allowed_ids(live, body.allow)
    measured = "input_tokens" if body.input_tokens else "prompt" if body.prompt else "messages"
    eligible = eligible_models(live, tokens, allowed, param=measured)
    request.runtime.limits.admit(caller.key, config.spend)
    ask = Ask(text, tokens, eligible, caller.key.pk, body.reference, body.conversation, body.user, allowed)
    return live, ask, Conversation(caller, live.task.pk, body.conversation, body.messages or ())


def _turn(decided: Decided) -> Turn:
    decision = decided.decision
    return Turn.ended_now(decision.id, decided.ranking[0], routed=decision.routed, tokens=decision.input_tokens)


def _described(decided: Decided) -> dict[str, Any]:
    return {
        "id": decided.decision.id,
        "model": decided.ranking[0].name,
        "fallbacks": [model.name for model in decided.ranking[1:]],
        "predicted_satisfaction": decided.predicted,
        "explored": decided.decision.explored,
        "audit": decided.decision.audit,
    }


async def _route_each(request: ApiRequest, bodies: Sequence[RouteIn | Refusal]) -> list[dict[str, Any] | Refusal]:
    request.caller.require(Scope.ROUTE)
    runtime = request.runtime
    await runtime.notice_tasks(*{body.task for body in accepted(bodies)})
    results = attempt_each(bodies, lambda body: _admitted(request, body))
    admitted = accepted(results)
    remembered = await runtime.cache.read([key for _, _, conversation in admitted for key in conversation.keys])
    for live, ask, conversation in admitted:
        conversation.steer(ask, live, remembered)
    decisions = await runtime.route([(live, ask) for live, ask, _ in admitted])
    runtime.limits.charge(request.caller.key, sum(decided.cost_usd for decided in decisions))
    await runtime.cache.write(
        [
            entry
            for (_, ask, conversation), decided in zip(admitted, decisions, strict=True)
            if ask.conversation
            for entry in conversation.entries(_turn(decided))
        ]
    )
    described = map(_described, decisions)
    return attempt_each(results, lambda _: next(described))


@router.post("/route", response={200: RouteOut, **REFUSALS}, summary="Choose a model")
async def route(request: ApiRequest, body: RouteIn) -> HttpResponse:
    """The decision is committed before this replies."""
    return reply(only(await _route_each(request, [body])))


@router.post("/route/batch", response={200: RouteBatchOut, **REFUSALS}, summary="Choose models for many requests")
async def route_batch(request: ApiRequest, body: RouteBatchIn) -> HttpResponse:
    """Replies in the same order, with an `error` in the place of each item that was refused."""
    return batch_reply(await _route_each(request, body.items))
