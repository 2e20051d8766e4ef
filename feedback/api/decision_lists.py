"""The decisions that pass the console's filters: a page at a time, or all as a file."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field, ValidationInfo, field_validator

from feedback.api.decisions import DecisionOut, described
from feedback.reporting.decision_export import CONTENT_TYPES, Format, export
from feedback.reporting.decision_search import FEEDBACK_FILTERS, Search, read_tags
from feedback.reporting.moments import read_moment
from routing.api.handler import ApiRequest
from routing.api.schemas import REFUSALS, CallerId
from routing.http.errors import Refusal
from routing.models import LanguageModel, Scope, Task

router = Router(tags=["Read"])

MAX_PAGE = 1000
FeedbackName = Literal[*FEEDBACK_FILTERS]  # type: ignore[valid-type]


class Filters(BaseModel):
    task: CallerId | None = Field(None, description="A task's slug.")
    model: CallerId | None = Field(None, description="The name of the model that answered.")
    feedback: FeedbackName | None = None
    user: CallerId | None = None
    conversation: CallerId | None = None
    q: CallerId | None = Field(None, description="A decision's id, or a reference.")
    reference: CallerId | None = Field(None, description="Another name for `q`.")
    tag: list[str] = Field([], description="Such as `customer=acme`. Repeat it to ask for several at once.")
    start: datetime | None = Field(None, description="Made from this time on. Without an offset, it is in UTC.")
    end: datetime | None = Field(None, description="Made before this time. A date alone includes that day.")

    @field_validator("tag")
    @classmethod
    def readable_tags(cls, texts: list[str]) -> list[str]:
        read_tags(texts)
        return texts

    @field_validator("start", "end", mode="before")
    @classmethod
    def readable_moment(cls, text: Any, info: ValidationInfo) -> datetime:
        moment = read_moment(str(text), UTC, is_end=info.field_name == "end")
        if (start := info.data.get("start")) and moment <= start:
            raise ValueError("it must come after the start")
        return moment


class PageQuery(Filters):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    before: UUID | None = Field(None, description="The `next` of the previous page.")


class DecisionsOut(BaseModel):
    items: list[DecisionOut] = Field(description="Newest first.")
    next: UUID | None = Field(description="Pass it as `before` for older decisions. Null on the last page.")


async def _search(request: ApiRequest, filters: Filters) -> Search:
    request.caller.require(Scope.READ)
    # A mistyped filter would otherwise list everything, as if it all matched.
    if unknown := next((name[:100] for name in request.GET if name not in type(filters).model_fields), None):
        raise Refusal(422, "invalid_field", f"{unknown}: there is no such filter.", param=unknown)
    task_ids = list(request.caller.task_ids)
    if filters.task:
        task_ids = [(await request.runtime.notice_tasks(filters.task)).task(filters.task, request.caller).pk]

    def read() -> Search:
        model = LanguageModel.objects.filter(name=filters.model).first() if filters.model else None
        if filters.model and model is None:
            raise Refusal(422, "unknown_model", f"model: there is no model named {filters.model!r}.", param="model")
        return Search(
            task_ids=task_ids or list(Task.objects.values_list("pk", flat=True)),
            name=filters.q or filters.reference,
            tags=read_tags(filters.tag),
            model_id=model.pk if model else None,
            **filters.model_dump(include={"user", "conversation", "feedback", "start", "end"}),
        )

    return await request.runtime.query(read)


@router.get("/decisions", response={200: DecisionsOut, **REFUSALS}, summary="List decisions")
async def decisions(request: ApiRequest, query: Annotated[PageQuery, Query(...)]) -> DecisionsOut:
    """Those of the key's tasks that pass every filter. A decision is listed once it is counted, within seconds."""
    search = await _search(request, query)

    def read() -> DecisionsOut:
        found, older = search.page(query.limit, query.before)
        return DecisionsOut(items=described(found), next=older)

    return await request.runtime.query(read)


def _add_export(file_format: Format) -> None:
    described_reply = {"responses": {200: {"description": "OK", "content": {CONTENT_TYPES[file_format]: {}}}}}

    @router.get(
        f"/decisions.{file_format}",
        response=REFUSALS,
        summary=f"Export decisions as {file_format.upper()}",
        operation_id=f"export_{file_format}",
        url_name=f"export_{file_format}",
        openapi_extra=described_reply,
    )
    async def download(request: ApiRequest, query: Annotated[Filters, Query(...)]) -> StreamingHttpResponse:
        """Every decision that passes the filters, newest first, with its tokens and costs."""
        return export(await _search(request, query), file_format, request.runtime.query)


_add_export("csv")
_add_export("jsonl")
