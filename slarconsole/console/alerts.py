"""The alerts page: what is open, what was, and whether the messages get through."""

from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from feedback.admin.channels import report_tests
from feedback.alerts import life_cycle
from feedback.alerts.delivery.destinations import all_destinations
from feedback.models import Alert, AlertKind, Delivery
from routing.models import Task
from slarconsole.console.access import operator_required, viewer_required

PER_PAGE = 25
SILENCES = {"1 hour": timedelta(hours=1), "1 day": timedelta(days=1), "1 week": timedelta(weeks=1)}


def _listed() -> QuerySet[Alert]:
    undelivered = Count("deliveries", filter=Q(deliveries__sent_at=None) & ~Q(deliveries__error=""))
    return Alert.objects.select_related("task", "model").annotate(undelivered=undelivered).order_by("-opened_at", "-pk")


def _destinations() -> list[dict[str, Any]]:
    """Without their URLs, which have no business in a template."""
    tried = Delivery.objects.exclude(sent_at=None, error="")
    return [
        {
            "key": each.key,
            "name": each.name,
            "enabled": each.enabled,
            "last": tried.filter(destination=each.key).first(),
            "retrying": Delivery.objects.failing().filter(destination=each.key).count(),
        }
        for each in all_destinations()
    ]


@viewer_required
def page(request: HttpRequest) -> HttpResponse:
    tasks = {task.slug: task for task in Task.objects.all()}
    task, kind = tasks.get(request.GET.get("task", "")), request.GET.get("kind", "")
    alerts = _listed().filter(task=task) if task else _listed()
    if kind in AlertKind.values:
        alerts = alerts.filter(kind=kind)
    context = {
        "open": alerts.filter(resolved_at=None).prefetch_related("task__models").order_by("severity", "-opened_at"),
        "history": Paginator(alerts.exclude(resolved_at=None), PER_PAGE).get_page(request.GET.get("page")),
        "slugs": list(tasks),
        "kinds": AlertKind.choices,
        "filtered": task is not None or kind in AlertKind.values,
        "destinations": _destinations(),
        "silences": SILENCES,
    }
    return render(request, "console/alerts.html", context)


@viewer_required
def detail(request: HttpRequest, pk: int) -> HttpResponse:
    alert = get_object_or_404(_listed(), pk=pk)
    context = {"alert": alert, "deliveries": alert.deliveries.order_by("pk"), "silences": SILENCES, "alone": True}
    return render(request, "console/alerts_detail.html", context)


@require_POST
@operator_required
def act(request: HttpRequest, pk: int) -> HttpResponse:
    alert, by = get_object_or_404(Alert, pk=pk), request.user.get_username()
    if "acknowledge" in request.POST:
        life_cycle.acknowledge(alert, by)
    elif "unsilence" in request.POST:
        life_cycle.silence(alert, None, by)
    elif duration := SILENCES.get(request.POST.get("silence", "")):
        life_cycle.silence(alert, duration, by)
    else:
        return HttpResponseBadRequest("Choose to acknowledge the alert, or how long to silence it.")
    return redirect(alert if "alone" in request.POST else "alerts")


@require_POST
@operator_required
def send_test(request: HttpRequest) -> HttpResponse:
    if chosen := [each for each in all_destinations() if each.key == request.POST.get("destination")]:
        report_tests(request, chosen)
    else:
        messages.error(request, "That channel does not exist any more.")
    return redirect("alerts")
