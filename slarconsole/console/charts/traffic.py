"""What each step's requests cost, where they went, and what came back."""

from typing import Any

import numpy as np

from feedback.rollups.read import Totals
from routing import formatting
from routing.engine.arrays import Floats
from slarconsole.console.charts import figures
from slarconsole.console.charts.canvas import Canvas
from slarconsole.console.charts.figures import ACCENT, INK, MUTED, PERCENT_AXIS, THUMBS, Figure, Trace

NO_TRAFFIC = "No requests in this range."
REQUESTS_PER_RATE = 600


def spend(canvas: Canvas) -> Figure:
    totals, usage = canvas.totals, canvas.totals.usage
    if not usage.sum("requests"):
        return figures.nothing(NO_TRAFFIC)

    def per_thousand(name: str, arm: Totals, columns: list[str], colour: str, **style: Any) -> Trace:
        usd, requests = canvas.per_step(arm, *columns), canvas.per_step(arm, "requests")
        return canvas.ratio_line(name, 1000 * usd, requests, colour, **style)

    traces = [
        per_thousand("Routed", totals.sla, ["cost_usd", "judge_cost_usd", "trial_cost_usd"], ACCENT),
        per_thousand("Safe model, estimated", totals, ["safe_cost_usd"], MUTED, width=1.5, dash="4px,3px"),
    ]
    if totals.control.usage.sum("requests"):
        traces.append(per_thousand("Control group", totals.control, ["cost_usd"], INK, width=1))
    spent, instead = formatting.usd(usage.spend_usd), formatting.usd(usage.sum("safe_cost_usd"))
    summary = f"{spent} was spent, against an estimated {instead} on the safe model."
    return canvas.figure(traces, summary, figures.dollar_axis([y for trace in traces for y in trace["y"]]))


def models(canvas: Canvas) -> Figure:
    sla = canvas.totals.sla
    requests, traces, shares = canvas.per_step(sla, "requests"), [], []
    if not requests.any():
        return figures.nothing("No routed requests in this range.")
    for model, colour in canvas.view.coloured_models(canvas.totals):
        if (own := canvas.per_step(sla.where(sla.slice == model.pk), "requests")).any():
            traces.append(canvas.ratio_area(model.name, own, requests, colour) | {"stackgroup": "all"})
            shares.append(f"{model.name} {formatting.percent(own.sum() / requests.sum())}")
    return canvas.figure(traces, f"Shares of traffic: {', '.join(shares)}.", PERCENT_AXIS | {"range": [0, 1]})


def rates(canvas: Canvas) -> Figure:
    totals, requests = canvas.totals, canvas.per_step(canvas.totals, "requests")
    if not requests.any():
        return figures.nothing(NO_TRAFFIC)
    steps = int(np.clip(REQUESTS_PER_RATE / np.median(requests[requests > 0]), 1, max(len(requests) // 8, 1)))

    def smoothed(counts: Floats) -> Floats:
        """Where traffic is thin, a step takes in its neighbours. An empty step stays empty."""
        return np.convolve(counts, np.ones(steps), "same") * (requests > 0)

    traces, means = [], []
    for name, arm, columns, whole, colour, dash in (
        ("Explored", totals.sla, ["explored"], "requests", ACCENT, "solid"),
        ("Rated by users", totals, ["praise", "complaints"], "answered", THUMBS, "solid"),
        ("Drawn for audit", totals, ["audits_drawn"], "answered", MUTED, "2px,2px"),
        ("Audited", totals, ["audits_answered"], "answered", "var(--series-5)", "solid"),
    ):
        part, of = canvas.per_step(arm, *columns), canvas.per_step(arm, whole)
        traces.append(canvas.ratio_line(name, smoothed(part), smoothed(of), colour, width=1.5, dash=dash))
        means.append(f"{name}: {formatting.percent(part.sum() / max(of.sum(), 1))}.")
    return canvas.figure(traces, " ".join(means), PERCENT_AXIS | {"rangemode": "tozero"})
