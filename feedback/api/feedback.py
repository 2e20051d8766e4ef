from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self
from uuid import UUID

from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field, model_validator

from feedback.intake.record import new_feedback, times_in_order
from feedback.models import Feedback, Signal, Source
from routing.api.handler import ApiRequest
from routing.api.schemas import (
    REFUSALS,
    Body,
    CallerId,
    ErrorOut,
    Items,
    accepted,
    attempt_each,
    batch_reply,
    only,
    reply,
)
from routing.http.errors import Refusal
from routing.models import Scope

router = Router(tags=["Feedback"])


class FeedbackIn(Body):
    decision: CallerId | None = Field(None, description="The decision's id.")
    reference: CallerId | None = Field(None, description="The reference that was sent with the request, instead.")
    task: CallerId | None = Field(None, description="Only needed where two tasks use the same references.")
    signal: Literal["thumbs_up", "thumbs_down", "regenerate", "ticket", "withdrawn", "audit"]
    satisfied: bool | None = Field(None, description="An audit's verdict.")
    source: Literal["reviewer", "judge"] | None = Field(
        None, description="Who gave an audit (by default a reviewer), or whose verdict is withdrawn."
    )

    @model_validator(mode="after")
    def consistent(self) -> Self:
        if self.decision is None and self.reference is None:
            raise ValueError("send decision or reference")
        if (self.signal == "audit") != (self.satisfied is not None):
            raise ValueError("satisfied is required with the signal audit, and goes with no other")
        if self.source and self.signal not in ("audit", "withdrawn"):
            raise ValueError("source goes only with the signals audit and withdrawn")
        return self


class FeedbackOut(BaseModel):
    id: UUID


class FeedbackBatchIn(Body):
    items: Items[FeedbackIn]


class FeedbackBatchOut(BaseModel):
    items: list[FeedbackOut | ErrorOut]


def _record(request: ApiRequest, body: FeedbackIn, at: datetime) -> Feedback:
    caller, config = request.caller, request.runtime.config
    source = Source(body.source or ("reviewer" if body.signal == "audit" else "user"))
    caller.require(Scope.FEEDBACK if source == Source.USER else Scope.AUDIT)
    decision_id = config.decision_named(body.decision, caller) if body.decision else None
    return new_feedback(
        Signal(body.signal),
        at=at,
        source=source,
        satisfied=body.satisfied,
        decision_id=decision_id,
        # What is no id of ours can only be one of the application's own.
        reference=None if decision_id else body.reference or body.decision,
        task_id=config.task(body.task, caller).pk if body.task else None,
        key_id=caller.key.pk,
    )


async def record_each(request: ApiRequest, bodies: Sequence[FeedbackIn | Refusal]) -> list[dict[str, UUID] | Refusal]:
    times = times_in_order(len(bodies))
    records = attempt_each(bodies, lambda body: _record(request, body, next(times)))
    await request.runtime.writer.commit(accepted(records))
    return attempt_each(records, lambda record: {"id": record.id})


@router.post("/feedback", response={202: FeedbackOut, **REFUSALS}, summary="Report what a user or an audit said")
async def feedback(request: ApiRequest, body: FeedbackIn) -> HttpResponse:
    """It may come twice, late, changed, or before its decision: each source's latest feedback counts, once."""
    return reply(only(await record_each(request, [body])), 202)


@router.post(
    "/feedback/batch", response={202: FeedbackBatchOut, **REFUSALS}, summary="Report feedback on many decisions"
)
async def feedback_batch(request: ApiRequest, body: FeedbackBatchIn) -> HttpResponse:
    """Replies in the same order, with an `error` in the place of each item that was refused."""
    return batch_reply(await record_each(request, body.items), 202)
