"""Enough of Langfuse's public API for an application that sends its users' thumbs there to send them here."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, ValidationError

from feedback.intake.record import latest_by_source, new_feedback, times_in_order
from feedback.models import Feedback, Signal, Source
from routing import clock
from routing.api.handler import ApiRequest
from routing.api.schemas import MAX_BATCH_ITEMS, CallerId, accepted, attempt_each, invalid, only, reply
from routing.http.errors import Refusal
from routing.models import Scope
from routing.process.config_cache import Caller

# Applications also send evaluators' scores, where 1 may mean "toxic". Only a name says that a user is speaking.
THUMB_NAME = re.compile(r"feedback|thumb|vote|(?<![a-z])(liked?|helpful|satisfied)(?![a-z])")
SCALE_NAME = re.compile(r"rating|satisfaction")  # A thumb only if it is no number: 1 may be one star.
OTHER_NAME = re.compile(r"star|comment|reason|negative|dislike|(?<!up.)(?<!up)down")
UP = {"1", "true", "up", "thumbsup", "positive", "like", "liked", "good", "yes", "helpful", "👍"}
DOWN = {"0", "-1", "false", "down", "thumbsdown", "negative", "dislike", "disliked", "bad", "no", "nothelpful", "👎"}

router = Router()


class Score(BaseModel):
    id: CallerId | None = None
    trace_id: CallerId = Field(alias="traceId")
    name: CallerId
    value: float | str
    data_type: str | None = Field(None, alias="dataType")


def _signal_of(score: Score) -> Signal:
    name, worded = score.name.lower(), isinstance(score.value, str) or score.data_type == "BOOLEAN"
    if OTHER_NAME.search(name) or not (THUMB_NAME.search(name) or (worded and SCALE_NAME.search(name))):
        message = f"name: {score.name!r} is not taken for a user's thumb. Name it, for example, 'user-feedback'."
        raise Refusal(400, "not_a_thumb", message, param="name")
    said = re.sub(r"[ _]|(?<=[a-z])-", "", score.value.lower()) if isinstance(score.value, str) else f"{score.value:g}"
    if said not in UP | DOWN:
        raise Refusal(400, "not_a_thumb", "value: a thumb is 1 for up, and 0 or -1 for down.", param="value")
    return Signal.THUMBS_UP if said in UP else Signal.THUMBS_DOWN


def _thumb(request: ApiRequest, document: object, at: datetime) -> Feedback:
    try:
        score = Score.model_validate(document)
    except ValidationError as error:
        refusal = invalid(error.errors(include_input=False))
        refusal.status = 400
        raise refusal from None
    decision_id = request.runtime.config.decision_named(score.trace_id, request.caller)
    about = {"decision_id": decision_id} if decision_id else {"reference": score.trace_id}
    thumb = new_feedback(_signal_of(score), at=at, key_id=request.caller.key.pk, **about)
    thumb.score_id = score.id or str(thumb.id)
    return thumb


async def _record_each(request: ApiRequest, documents: Sequence[object]) -> list[Feedback | Refusal]:
    request.caller.require(Scope.FEEDBACK)
    if len(documents) > MAX_BATCH_ITEMS:
        raise Refusal(413, "too_many_scores", f"Send at most {MAX_BATCH_ITEMS:,} scores at once.")
    times = times_in_order(len(documents))
    thumbs = attempt_each(documents, lambda document: _thumb(request, document, next(times)))
    await request.runtime.writer.commit(accepted(thumbs))
    return thumbs


def _document(request: ApiRequest) -> Any:
    try:
        return json.loads(request.body)
    except ValueError, RecursionError:
        raise Refusal(400, "invalid_json", "The body is not valid JSON.") from None


@router.post("/scores")
async def create_scores(request: ApiRequest) -> HttpResponse:
    if not isinstance(document := _document(request), list):
        return reply({"id": only(await _record_each(request, [document])).score_id})
    results = await _record_each(request, document)
    if not (errors := [{"message": each.body["error"]["message"]} for each in results if isinstance(each, Refusal)]):
        return reply({"message": "Accepted"}, 202)
    return reply({"accepted": len(results) - len(errors), "rejected": len(errors), "errors": errors}, 207)


def _withdrawals(score_id: str, caller: Caller) -> list[Feedback]:
    """One for the score's decision, unless the user has said something else about it since."""
    ratings = Feedback.objects.filter(source=Source.USER)
    named = ratings.filter(score_id=score_id).order_by("received_at", "pk")
    score = named.filter(key=caller.key).last() or (None if caller.task_ids else named.last())
    if score is None:
        return []
    about = {"decision_id": score.decision_id} if score.decision_id else {"reference": score.reference}
    if latest_by_source(ratings.filter(**about))[Source.USER] != score:
        return []
    return [new_feedback(Signal.WITHDRAWN, at=clock.now(), key_id=caller.key.pk, **about)]


@router.delete("/scores/{path:score_id}")
async def delete_score(request: ApiRequest, score_id: str) -> HttpResponse:
    request.caller.require(Scope.FEEDBACK)
    if "\0" not in score_id:
        await request.runtime.writer.commit(await request.runtime.query(lambda: _withdrawals(score_id, request.caller)))
    return reply({"message": "Accepted"}, 202)


@router.post("/ingestion")
async def ingest(request: ApiRequest) -> HttpResponse:
    """Older SDKs send scores among their other events, which are acknowledged and dropped."""
    events = document.get("batch") if isinstance(document := _document(request), dict) else None
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise Refusal(400, "invalid_field", "batch: it should be a list of events.", param="batch")
    scores = {at: event.get("body") for at, event in enumerate(events) if event.get("type") == "score-create"}
    results = dict(zip(scores, await _record_each(request, list(scores.values())), strict=True))
    successes, errors = [], []
    for at, event in enumerate(events):
        if isinstance(result := results.get(at), Refusal):
            errors.append({"id": event.get("id"), "status": result.status, "message": result.message})
        else:
            successes.append({"id": event.get("id"), "status": 201})
    document = json.dumps({"successes": successes, "errors": errors})
    return HttpResponse(document, status=207, content_type="application/json")


@router.post("/otel/v1/traces")
async def drop_traces(request: ApiRequest) -> HttpResponse:
    """An SDK exports its traces to the address that takes its scores, and logs an error for each batch refused."""
    return HttpResponse(content_type="application/x-protobuf")


@router.get("/projects")
async def projects(request: ApiRequest) -> HttpResponse:
    """What an SDK's auth_check() asks for."""
    owner = {"id": "slarconsole", "name": "SLAR Console"}
    return reply({"data": [{**owner, "organization": owner, "metadata": {}}]})
