from collections.abc import Sequence
from typing import Annotated, Any, Self
from uuid import UUID

import orjson
from django.http import HttpResponse
from ninja import Router
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from routing.api.handler import ApiRequest
from routing.api.schemas import (
    MAX_TEXT_CHARS,
    REFUSALS,
    Body,
    CallerId,
    ErrorOut,
    Items,
    Text,
    Tokens,
    accepted,
    attempt_each,
    batch_reply,
    few_fields,
    only,
    reply,
)
from routing.decide.choose import Decided
from routing.decide.conversations import LastRequest
from routing.decide.replacing import rejected_by_id, rejected_in
from routing.decide.service import Admitted, service_of
from routing.decide.tags import checked_tags
from routing.http.bodies import MAX_MESSAGES
from routing.http.errors import Refusal
from routing.models import Scope
from routing.prompts.messages import transcript
from routing.prompts.request import RouterRequest
from routing.upstream.protocols import CHAT

MAX_ALLOWED = 1000

router = Router(tags=["Route"])


def _writable(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        orjson.dumps([schema])
    except orjson.JSONEncodeError as error:
        raise ValueError(f"it cannot be written as JSON ({error})") from None
    return schema


Schema = Annotated[dict[str, Any], AfterValidator(_writable)]
# Each stops at its first mistake: a list of a million would take seconds.
Messages = Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
Tools = Annotated[list[Schema], Field(fail_fast=True)]
Tags = Annotated[dict[str, CallerId], BeforeValidator(few_fields), AfterValidator(checked_tags)]


class RouteIn(Body):
    task: CallerId = Field(description="The task's slug.", examples=["support"])
    prompt: Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS)] | None = None
    messages: Messages | None = Field(None, description="A conversation in OpenAI's format, instead of `prompt`.")
    question: Text | None = Field(None, description="The part of the prompt that the user asked. Found if left out.")
    tools: Tools | None = Field(None, description="The tools that the call will offer, in OpenAI's format.")
    response_format: Schema | None = Field(None, description="As the call will send it.")
    input_tokens: Tokens | None = Field(None, description="Estimated from the text when left out.")
    reference: CallerId | None = Field(None, description="Your own message id, to send feedback by.")
    conversation: CallerId | None = None
    user: CallerId | None = Field(None, description="An opaque id of the end user.")
    replaces: CallerId | None = Field(
        None, description="The decision whose reply you rejected before any user saw it. The two count as one answer."
    )
    tags: Tags | None = Field(
        None, description="Your own labels, to filter decisions and break down spend.", examples=[{"customer": "acme"}]
    )
    allow: Annotated[list[CallerId], Field(max_length=MAX_ALLOWED, fail_fast=True)] | None = Field(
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


def _request_of(body: RouteIn) -> RouterRequest:
    messages = body.messages or [{"role": "user", "content": body.prompt}]
    request = CHAT.read({"messages": messages, "tools": body.tools, "response_format": body.response_format})
    if not transcript(request.messages):
        raise Refusal(422, "invalid_field", "messages: they have no content.", param="messages")
    if body.input_tokens is not None:
        request.input_tokens = body.input_tokens
    request.question, request.has_history = body.question, body.messages is not None
    request.reference, request.conversation, request.user = body.reference, body.conversation, body.user
    request.allow, request.tags = body.allow, body.tags
    measured = "input_tokens" if body.input_tokens else "prompt" if body.prompt else "messages"
    request.params = {"allow": "allow", "input": measured}
    return request


def _last_request(decided: Decided) -> LastRequest:
    return LastRequest.ended_now(decided.decision, decided.ranking[0].pk, decided.decision.input_tokens)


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
    runtime, caller, service = request.runtime, request.caller, service_of(request.scope)
    config = await runtime.notice_tasks(*{body.task for body in accepted(bodies)})
    rejections = await rejected_by_id(runtime, [body.replaces for body in accepted(bodies)])

    def admit(body: RouteIn) -> Admitted:
        live = config.live_task(body.task, caller)
        rejected = rejected_in(rejections, body.replaces, live.task.pk, "replaces")
        return service.admit(caller, live, _request_of(body), rejected=rejected)

    results = attempt_each(bodies, admit)
    admitted = accepted(results)
    decisions = await service.route(admitted)
    await runtime.cache.write(
        [
            entry
            for each, decided in zip(admitted, decisions, strict=True)
            for entry in each.conversation.request_entries(_last_request(decided))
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
