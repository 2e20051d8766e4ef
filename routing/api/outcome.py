from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self
from uuid import UUID

import orjson
from django.db import models
from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, model_validator

from routing import clock
from routing.api.handler import ApiRequest
from routing.api.schemas import (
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
    only,
    reply,
)
from routing.decide.conversations import REQUEST_KEPT_S, LastRequest, entries_for, named_key
from routing.http.errors import Refusal, unknown_decision
from routing.ids import parse_id, tag_of
from routing.log.outcomes import outcome_records
from routing.models import Decision, LanguageModel, Outcome, Scope, Task
from routing.models.decision import unpack_candidates
from routing.process.cache.machine import Entry

MAX_LATENCY_MS = 7 * 86_400_000  # Providers' batch jobs can take days.

router = Router(tags=["Route"])


class OutcomeIn(Body):
    input_tokens: Tokens | None = Field(None, description="Required unless the call failed.")
    output_tokens: Tokens | None = Field(None, description="Required unless the call failed.")
    cached_tokens: Tokens = Field(0, description="The part of `input_tokens` that came from the prompt cache.")
    cache_write_tokens: Tokens = Field(0, description="The part of `input_tokens` that was written to the cache.")
    model: CallerId | None = Field(None, description="The fallback that answered, if one did.")
    latency_ms: Annotated[float, Field(ge=0, le=MAX_LATENCY_MS)] | None = None
    failed: bool = False
    called_tools: bool | None = Field(None, description="Whether the reply calls tools, and so may be only a step.")
    response: Text | None = Field(None, description="Kept only where the task stores text.")

    @model_validator(mode="after")
    def tokens_add_up(self) -> Self:
        if not self.failed and None in (self.input_tokens, self.output_tokens):
            raise ValueError("input_tokens and output_tokens are required unless failed is true")
        if self.cached_tokens + self.cache_write_tokens > (self.input_tokens or 0):
            raise ValueError(
                "cached_tokens and cache_write_tokens are parts of input_tokens, so together they cannot be larger. "
                "Where a provider reports them apart, add them to input_tokens"
            )
        return self


class OutcomeItem(OutcomeIn):
    decision: CallerId


class OutcomeBatchIn(Body):
    items: Items[OutcomeItem]


class OutcomeOut(BaseModel):
    decision: UUID


class OutcomeBatchOut(BaseModel):
    items: list[OutcomeOut | ErrorOut]


class Known(NamedTuple):
    model_ids: Sequence[int] = ()  # Of the candidates, the chosen one first.
    conversation: str | None = None


def _look_up(decision_ids: list[UUID]) -> dict[UUID, Known]:
    rows = Decision.objects.filter(pk__in=decision_ids).values_list("pk", "packed_candidates", *Known._fields[1:])
    return {pk: Known([each.model_id for each in unpack_candidates(packed)], *rest) for pk, packed, *rest in rows}


def _fallback(name: str, task: Task, candidates: Sequence[LanguageModel]) -> LanguageModel:
    for model in (*candidates, *task.models.all()):
        if model.name == name:
            return model
    raise Refusal(422, "unknown_model", f"model: {name!r} is not in the pool of the task {task.slug!r}.", param="model")


def _records(request: ApiRequest, named: str, body: OutcomeIn, known: Mapping[UUID, Known]) -> list[models.Model]:
    config, decision_id = request.runtime.config, parse_id(named)
    task = decision_id and config.task_by_id(tag_of(decision_id).task_id)
    decision = decision_id and known.get(decision_id)
    if not (decision_id and decision and task and request.caller.reaches(task.pk)):
        raise unknown_decision()
    candidates = [config.models[pk] for pk in decision.model_ids if pk in config.models]
    served_by = _fallback(body.model, task, candidates) if body.model else next(iter(candidates), None)
    outcome = Outcome(
        decision_id=decision_id,
        reported_at=clock.now(),
        model_id=served_by.pk if served_by else None,
        failed=body.failed,
        called_tools=body.called_tools,
        input_tokens=body.input_tokens or 0,
        output_tokens=body.output_tokens or 0,
        cached_tokens=body.cached_tokens,
        cache_write_tokens=body.cache_write_tokens,
        latency_ms=body.latency_ms,
    )
    return outcome_records(outcome, task, served_by, body.response)


async def _move_conversations(request: ApiRequest, outcomes: Sequence[Any], known: Mapping[UUID, Known]) -> None:
    """Where a fallback answered, the conversation's tool loop and prompt cache are now with that model."""
    moved = {
        named_key(request.caller, tag_of(outcome.pk).task_id, name): outcome
        for outcome in outcomes
        if not outcome.failed
        and (name := known[outcome.pk].conversation)
        and outcome.model_id != known[outcome.pk].model_ids[0]
    }
    entries: list[Entry] = []
    for key, remembered in (await request.runtime.cache.read(list(moved))).items():
        last, outcome = LastRequest(*orjson.loads(remembered)), moved[key]
        if last.decision == outcome.pk.hex:
            last = last._replace(model_id=outcome.model_id, tokens=outcome.input_tokens + outcome.output_tokens)
            entries += entries_for(last, {key: REQUEST_KEPT_S})
    await request.runtime.cache.write(entries)


async def _record_each(
    request: ApiRequest, reports: Sequence[tuple[str, OutcomeIn] | Refusal]
) -> list[dict[str, UUID] | Refusal]:
    request.caller.require(Scope.ROUTE)
    decision_ids = [decision_id for named, _ in accepted(reports) if (decision_id := parse_id(named))]
    known = await request.runtime.look_up(_look_up, decision_ids, lambda _: Known())  # A 404 would lose the outcome.
    results = attempt_each(reports, lambda report: _records(request, *report, known))
    await request.runtime.writer.commit([record for records in accepted(results) for record in records])
    await _move_conversations(request, [records[0] for records in accepted(results)], known)
    return attempt_each(results, lambda records: {"decision": records[0].pk})


@router.post("/decisions/{id}/outcome", response={200: OutcomeOut, **REFUSALS}, summary="Report how a call went")
async def outcome(request: ApiRequest, id: str, body: OutcomeIn) -> HttpResponse:
    """A second report replaces the first."""
    return reply(only(await _record_each(request, [(id, body)])))


@router.post("/outcomes/batch", response={200: OutcomeBatchOut, **REFUSALS}, summary="Report how many calls went")
async def outcome_batch(request: ApiRequest, body: OutcomeBatchIn) -> HttpResponse:
    return batch_reply(await _record_each(request, attempt_each(body.items, lambda item: (item.decision, item))))
