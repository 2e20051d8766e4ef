from django.http import HttpResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from feedback.reporting.metrics import Metrics
from routing.api.handler import ApiRequest
from routing.models import Scope


async def metrics(request: ApiRequest) -> HttpResponse:
    if request.method != "GET":
        return HttpResponse(status=405, headers={"Allow": "GET"})
    request.caller.require(Scope.READ)
    text = await request.runtime.query(lambda: generate_latest(Metrics(request.caller.task_ids)))
    return HttpResponse(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)
