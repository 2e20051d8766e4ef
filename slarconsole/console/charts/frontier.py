"""The planner's chart: the cost of each target."""

from routing import formatting
from routing.engine.planner import Plan
from slarconsole.console.charts import figures
from slarconsole.console.charts.figures import ACCENT, INK, MUTED, Figure

PER = 1000  # Costs are shown for this many requests.


def frontier(plan: Plan) -> Figure:
    if not plan.points:
        return figures.nothing("No target is within this pool's reach.")
    targets = [point.target for point in plan.points]
    cost, low, high = ([PER * getattr(point, name) for point in plan.points] for name in ("cost", "low", "high"))
    today = {"name": "Today's target", "x": [min(plan.today.target, plan.reachable)], "y": [PER * plan.today.cost]}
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
        f"Cost per 1,000 requests runs from {formatting.usd(cost[0])} at a target of {formatting.target(targets[0])} "
        f"to {formatting.usd(cost[-1])} at {formatting.target(targets[-1])}.",
        xaxis=figures.PERCENT_AXIS | {"title": {"text": "Target"}, "fixedrange": True},
        yaxis=figures.dollar_axis(high),
        shapes=[edge | {"type": "line", "line": {"color": MUTED, "width": 1, "dash": "4px,3px"}}],
        annotations=[label | {"text": "Highest reachable"}],
    )
