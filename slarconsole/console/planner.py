"""What each target would cost."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from feedback.learning.cascade_preview import cascade_preview
from feedback.learning.planner import TaskPlan, plan_for
from routing.engine.planner import Point
from slarconsole.console.access import viewer_required
from slarconsole.console.charts import figures
from slarconsole.console.charts.frontier import frontier
from slarconsole.console.task_page import summary_for

ROWS_EACH_WAY = 3
SHOWN_SHARE = 0.005


@dataclass(frozen=True)
class Row:
    point: Point
    change: float | None  # Of cost, against today's.
    mix: list[tuple[str, str, float]]  # Each model's name, colour and share.


def _colours(plan: TaskPlan) -> dict[int, str]:
    ordered = sorted(plan.pool, key=lambda model: (model.prices.list_price, model.pk))
    return {model.pk: figures.series_colour(place) for place, model in enumerate(ordered)}


def _rows(plan: TaskPlan) -> list[Row]:
    below = [point for point in plan.points if point.target < plan.today.target][-ROWS_EACH_WAY:]
    above = [point for point in plan.points if point.target >= plan.today.target][: ROWS_EACH_WAY + 1]
    rows = []
    for point in below + above:
        shares = dict(zip((model.pk for model in plan.pool), point.shares, strict=True))
        names = {model.pk: model.name for model in plan.pool}
        mix = [(names[pk], colour, shares[pk]) for pk, colour in _colours(plan).items() if shares[pk] >= SHOWN_SHARE]
        rows.append(Row(point, point.cost / plan.cost_today - 1 if plan.cost_today else None, mix))
    return rows


@viewer_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    summary = summary_for(slug)
    context: dict[str, object] = {"task": summary.task, "summary": summary}
    if plan := plan_for(summary.task):
        colours = _colours(plan)
        prospects = sorted(plan.prospects, key=lambda pair: list(colours).index(pair[0].pk))
        task, target = summary.task, plan.today.target
        preview = None if task.cascade else cascade_preview(task, plan.pool, plan.terms, plan.learner, target)
        context |= {
            "preview": preview,
            "drafters": [plan.pool[at].name for at in preview.drafters] if preview else [],
            "plan": plan,
            "figures": figures.as_json({"frontier": frontier(plan)}).decode(),
            "rows": _rows(plan),
            "prospects": [(model, colours[model.pk], prospect) for model, prospect in prospects],
            "idle": [model.name for model, prospect in prospects if prospect.worth == "never"],
            "guessed": [model.name for model, prospect in prospects if prospect.labels < 1],
        }
    return render(request, "console/planner.html", context)
