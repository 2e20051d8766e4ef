from datetime import datetime
from typing import Annotated, Literal

from django.conf import settings
from django.db.models import Q
from ninja import Query, Router
from pydantic import BaseModel, Field

from feedback.models import Alert, AlertKind, Severity
from routing.api.handler import ApiRequest
from routing.api.schemas import REFUSALS
from routing.models import Scope

router = Router(tags=["Read"])

MAX_PAGE = 1000


class AlertQuery(BaseModel):
    state: Literal["open", "resolved"] | None = None
    task: str | None = Field(None, description="A task's slug.")
    kind: AlertKind | None = None
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    before: int | None = Field(None, ge=1, lt=2**63, description="The `next` of the previous page.")


class AlertOut(BaseModel):
    id: int
    task: str | None = Field(description="Null for an alert about the whole installation.")
    model: str | None
    kind: AlertKind
    severity: Severity
    title: str
    text: str
    opened_at: datetime
    resolved_at: datetime | None
    resolution: str = Field(description="Why it ended. Empty while it is open.")
    acknowledged_at: datetime | None
    silenced_until: datetime | None
    url: str
    chart_url: str | None

    @classmethod
    def of(cls, alert: Alert) -> AlertOut:
        derived = {
            "task": alert.task and alert.task.slug,
            "model": alert.model and alert.model.name,
            "url": settings.LINK_URL + alert.get_absolute_url(),
            "chart_url": settings.LINK_URL + alert.chart_path if alert.chart_path else None,
        }
        return cls.model_validate(vars(alert) | derived)


class AlertsOut(BaseModel):
    items: list[AlertOut] = Field(description="Newest first.")
    next: int | None = Field(description="Pass it as `before` for older alerts. Null on the last page.")


@router.get("/alerts", response={200: AlertsOut, **REFUSALS}, summary="List alerts")
async def alerts(request: ApiRequest, query: Annotated[AlertQuery, Query(...)]) -> AlertsOut:
    request.caller.require(Scope.READ)
    wanted = Q()
    if query.task is not None:
        wanted &= Q(task=(await request.runtime.notice_tasks(query.task)).task(query.task, request.caller))
    if query.state:
        wanted &= Q(resolved_at__isnull=query.state == "open")
    if query.kind:
        wanted &= Q(kind=query.kind)
    if query.before:
        wanted &= Q(pk__lt=query.before)
    found = Alert.objects.concerning(request.caller.task_ids).filter(wanted).select_related("task", "model")
    items = await request.runtime.query(
        lambda: [AlertOut.of(each) for each in found.order_by("-pk")[: query.limit + 1]]
    )
    return AlertsOut(items=items[: query.limit], next=items[-2].id if len(items) > query.limit else None)
