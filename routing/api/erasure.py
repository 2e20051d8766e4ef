from typing import Self

from ninja import Router
from pydantic import BaseModel, Field, model_validator

from routing.api.handler import ApiRequest
from routing.api.outcome import unknown_decision
from routing.api.schemas import REFUSALS, Body, CallerId
from routing.ids import parse_id
from routing.log.erasure import erase_some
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
    match = body.model_dump(exclude_none=True)
    if body.decision:
        match = {"pk": parse_id(body.decision)}
        if match["pk"] is None:
            raise unknown_decision()
    await request.runtime.writer.recover()  # What waits in this machine's spool must be erased too.
    erased = 0
    while more := await request.runtime.query(lambda: erase_some(match, request.caller.task_ids)):
        erased += more
    return ErasureOut(erased=erased)
