from typing import Self

from ninja import Router
from pydantic import BaseModel, Field, model_validator

from routing.api.handler import ApiRequest
from routing.api.schemas import REFUSALS, Body, CallerId
from routing.http.errors import unknown_decision
from routing.ids import parse_id
from routing.log.erasure import erase_some, note_erasure, scrub_files
from routing.models import Scope

router = Router(tags=["Route"])


class ErasureIn(Body):
    decision: CallerId | None = None
    conversation: CallerId | None = None
    user: CallerId | None = None

    @model_validator(mode="after")
    def one_subject(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("send exactly one of decision, conversation and user")
        return self


class ErasureOut(BaseModel):
    erased: int = Field(description="The decisions whose text and word counts this call removed.")


@router.post("/erasures", response={200: ErasureOut, **REFUSALS}, summary="Erase text and word counts")
async def erase(request: ApiRequest, body: ErasureIn) -> ErasureOut:
    """Of one decision, conversation or user, within the key's tasks. It is safe to repeat."""
    request.caller.require(Scope.ROUTE)
    runtime, task_ids = request.runtime, request.caller.task_ids
    ((field, value),) = body.model_dump(exclude_none=True).items()
    if field == "decision":
        field, value = "pk", parse_id(value)
        if value is None:
            raise unknown_decision()
    await runtime.writer.drained()
    await runtime.writer.recover()  # So that what waits in this machine's spool is counted in the reply.
    await runtime.query(lambda: note_erasure(field, value, task_ids))
    erased = 0
    while more := await runtime.query(lambda: erase_some(field, value, task_ids)):
        erased += more
    await runtime.query(scrub_files)
    await runtime.writer.recover()  # For this machine's set-aside files. Other machines follow within seconds.
    return ErasureOut(erased=erased)
