"""One task: where it stands over its SLA window, and what happened in a chosen time range."""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from feedback.models import Cut
from feedback.reporting.savings import safe_models_of, saving_of
from feedback.reporting.task_status import task_statuses
from routing.models import Task
from slarconsole.console.access import viewer_required
from slarconsole.console.cascade import CascadeFigures
from slarconsole.console.charts import predictions, promise, traffic
from slarconsole.console.charts.canvas import Canvas
from slarconsole.console.charts.figures import as_json
from slarconsole.console.ranges import PRESETS, PeriodForm, read_range
from slarconsole.console.standing import Standing
from slarconsole.console.summaries import Summary, summary_of
from slarconsole.console.task_tables import by_difficulty, by_model, part_of
from slarconsole.console.task_view import TaskView


def summary_for(slug: str) -> Summary:
    return summary_of(task_statuses([get_object_or_404(Task, slug=slug)])[0])


def _chosen_model(request: HttpRequest, task: Task) -> int | None:
    name = request.GET.get("model")
    return next((model.pk for model in task.models.all() if model.name == name), None) if name else None


@viewer_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    summary = summary_for(slug)
    time_range, range_form = read_range(request.GET, summary.task)
    view = TaskView(summary.task, time_range)
    totals, bands = view.totals(Cut.MODEL), by_difficulty(view)
    pool = list(summary.task.models.all())
    split = {"slug": f"{slug}-hard", "models": ",".join(str(model.pk) for model in pool)}
    context = {
        "task": summary.task,
        "summary": summary,
        "alerts": list(summary.task.alerts.filter(resolved_at=None).order_by("severity", "-opened_at")),
        "standing": None if summary.task.retired else Standing(summary),
        "view": view,
        "presets": PRESETS,
        "range_form": range_form if range_form.errors else PeriodForm(initial=vars(time_range)),
        "address": range_form.address,
        "query": urlencode(time_range.query | {"model": request.GET.get("model", "")}),
        "pool": pool,
        "usage": totals.usage,
        "cascade": CascadeFigures(totals.usage),
        "saving": saving_of(totals, safe_models_of([view.task], *view.period)[view.task.pk]),
        "models": by_model(view, totals),
        "control": part_of(totals.control),
        "bands": bands,
        "starved": any(band.starved for _, band in bands),
        "split_query": urlencode(split),
    }
    return render(request, "console/task.html", context)


@viewer_required
def charts(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_object_or_404(Task, slug=slug)
    canvas = Canvas(TaskView(task, read_range(request.GET, task)[0]))
    drawn = {
        "satisfaction": promise.satisfaction(canvas),
        "backlog": promise.backlog(canvas),
        "spend": traffic.spend(canvas),
        "models": traffic.models(canvas),
        "rates": traffic.rates(canvas),
        "divergence": predictions.divergence(canvas, _chosen_model(request, task)),
        "reliability": predictions.reliability(canvas),
    }
    return HttpResponse(as_json(drawn), content_type="application/json")
