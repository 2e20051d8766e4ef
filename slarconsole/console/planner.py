"""What each target would cost."""

from dataclasses import dataclass

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from feedback.planning import TaskPlan, plan_for
from routing.engine.planner import Point
from slarconsole.console import figures, wording
from slarconsole.console.access import viewer_required
from slarconsole.console.figures import ACCENT, INK, MUTED, Figure
from slarconsole.console.task_page import summary_for

PER = 1000  # Costs are shown for this many requests.
ROWS_EACH_WAY = 3
SHOWN_SHARE = 0.005


@dataclass(frozen=True)
class Row:
    point: Point
    change: float | None  # Of cost, against today's.
    mix: list[tuple[str, str, float]]  # Each model's name, colour and share.


def _colours(plan: TaskPlan) -> dict[int, str]:
    ordered = sorted(plan.pool, key=lambda model: (model.list_price, model.pk))
    return {model.pk: figures.series_colour(place) for place, model in enumerate(ordered)}


def _rows(plan: TaskPlan) -> list[Row]:
    below = [point for point in plan.points if point.target < plan.today.target][-ROWS_EACH_WAY:]
    above = [point for point in plan.points if point.target >= plan.today.target][: ROWS_EACH_WAY + 1]
    rows = []
    for point in below + above:
        shares = dict(zip((model.pk for model in plan.pool), point.shares, strict=True))
        names = {model.pk: model.name for model in plan.pool}
        mix = [(names[pk], colour, shares[pk]) for pk, colour in _colours(plan).items() if shares[pk] >= SHOWN_SHARE]
        rows.append(Row(point, point.cost / plan.today.cost - 1 if plan.today.cost else None, mix))
    return rows


def _figure(plan: TaskPlan) -> Figure:
    if not plan.points:
        return figures.nothing("No target is within this pool's reach.")
    targets = [point.target for point in plan.points]
    cost, low, high = ([PER * getattr(point, name) for point in plan.points] for name in ("cost", "low", "high"))
    today = {"name": "Today", "x": [min(plan.today.target, plan.reachable)], "y": [PER * plan.today.cost]}
    marker = {"color": INK, "size": 11, "line": {"color": "var(--surface)", "width": 2}}
    traces = [
        figures.with_interval(figures.line("Forecast", targets, cost, ACCENT), low, high, ",.3r", "$"),
        *figures.band(targets, low, high),
        today | {"mode": "markers", "marker": marker, "hoverinfo": "skip"},
    ]
    edge = {"x0": plan.reachable, "x1": plan.reachable, "yref": "paper", "y0": 0, "y1": 1}
    label = {"x": plan.reachable, "y": 1, "yref": "paper", "xanchor": "right", "yanchor": "bottom", "showarrow": False}
    return figures.figure(
        traces,
        f"Cost per 1,000 requests runs from {wording.usd(cost[0])} at a target of {wording.target(targets[0])} "
        f"to {wording.usd(cost[-1])} at {wording.target(targets[-1])}.",
        xaxis=figures.PERCENT_AXIS | {"title": {"text": "Target"}, "fixedrange": True},
        yaxis=figures.dollar_axis(high),
        shapes=[edge | {"type": "line", "line": {"color": MUTED, "width": 1, "dash": "4px,3px"}}],
        annotations=[label | {"text": "Highest reachable"}],
    )


@viewer_required
def page(request: HttpRequest, slug: str) -> HttpResponse:
    summary = summary_for(slug)
    context: dict[str, object] = {"task": summary.task, "summary": summary}
    if plan := plan_for(summary.task):
        colours = _colours(plan)
        prospects = sorted(plan.prospects, key=lambda pair: list(colours).index(pair[0].pk))
        context |= {
            "plan": plan,
            "figures": figures.as_json({"frontier": _figure(plan)}).decode(),
            "rows": _rows(plan),
            "prospects": [(model, colours[model.pk], prospect) for model, prospect in prospects],
            "idle": [model.name for model, prospect in prospects if prospect.worth == "never"],
        }
    return render(request, "console/planner.html", context)
