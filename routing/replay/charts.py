"""The charts of a replay's report."""

from html import escape
from itertools import cycle
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from routing.engine.arrays import Floats, Ints
from routing.replay.summary import ReplaySummary

MAX_POINTS = 400
SHARE_BINS = 50
RECENT_REQUESTS = 1_000
LOG_TICKS = [step * 10.0**power for power in range(-3, 6) for step in (1, 2, 5)]
BLUE, AMBER, GREY, INK, BAND = "#2563eb", "#c2410c", "#94a3b8", "#0f172a", "rgba(37, 99, 235, 0.14)"


def charts(summary: ReplaySummary) -> dict[str, go.Figure]:
    """By the question that each answers."""
    return {
        "Was the target kept?": _satisfaction(summary),
        "How many satisfied answers were owed?": _backlog(summary),
        "What did it cost so far, per 1,000 requests?": _cost(summary),
        "Which models answered?": _shares(summary),
    }


def _satisfaction(summary: ReplaySummary) -> go.Figure:
    ends, (target, estimate, low, high) = _timeline(summary, "target", "estimate", "low", "high")
    total = np.append(0, np.cumsum(summary.run.score))
    starts = np.maximum(ends - RECENT_REQUESTS, 0)
    recent, so_far = (total[ends] - total[starts]) / (ends - starts), total[ends] / ends
    traces = [
        _line("95% interval, top", ends, high, BAND, width=0).update(showlegend=False, legendgroup="interval"),
        _line("95% interval", ends, low, BAND, width=0).update(fill="tonexty", fillcolor=BAND, legendgroup="interval"),
        _line(f"True, last {RECENT_REQUESTS:,}", ends, recent, GREY, width=1),
        _line("Estimate", ends, estimate, BLUE),
        _line("True, so far", ends, so_far, INK),
        _line("Target", ends, target, AMBER, dash="dash", shape="vh"),
    ]
    return _figure(traces, tickformat=".0%", hoverformat=".1%")


def _backlog(summary: ReplaySummary) -> go.Figure:
    ends, (backlog,) = _timeline(summary, "backlog")
    line = _line("Backlog", ends, backlog, BLUE).update(fill="tozeroy", fillcolor=BAND)
    return _figure([line], range=[0, max(1.05 * backlog.max(), 1)], hoverformat=",.1f")


def _cost(summary: ReplaySummary) -> go.Figure:
    run, mix = summary.run, summary.references.best_fixed_mix
    ends, _ = _timeline(summary)
    safe = summary.workload.cost[run.row, summary.workload.terms.safe]

    def so_far(cost: Floats) -> Floats:
        return np.asarray(np.cumsum(cost)[ends - 1] / ends * 1000)

    traces = [
        _line("Model spend", ends, so_far(run.cost), BLUE),
        _line("With trials and judge", ends, so_far(run.all_in), BLUE, dash="dot"),
        _line(f"{summary.safe_model.name} alone", ends, so_far(safe), INK),
    ]
    if mix:
        traces.append(_line("Best fixed mix", ends, np.full(len(ends), mix.cost * 1000), AMBER, dash="dash"))
    # Prices in a pool differ a hundredfold, but a logarithm cannot show a free run.
    scale = (
        {"type": "log", "tickvals": LOG_TICKS}
        if run.cost_usd > 0 and safe.sum() > 5 * run.cost_usd
        else {"rangemode": "tozero"}
    )
    return _figure(traces, tickprefix="$", tickformat=".3~f", hoverformat=",.4f", **scale)


def _shares(summary: ReplaySummary) -> go.Figure:
    names = summary.workload.trace.models
    bins = np.array_split(summary.run.model, min(SHARE_BINS, summary.requests))
    ends = np.cumsum([len(served) for served in bins])
    shares = np.array([np.bincount(served, minlength=len(names)) / len(served) for served in bins])
    cheapest_first = summary.workload.cost.mean(axis=0).argsort()
    traces = [
        _line(names[model], ends, shares[:, model], colour, width=0).update(stackgroup="all", fillcolor=colour)
        for model, colour in zip(cheapest_first, cycle(qualitative.Safe))
    ]
    return _figure(traces, tickformat=".0%", hoverformat=".1%", range=[0, 1])


def _timeline(summary: ReplaySummary, *fields: str) -> tuple[Ints, Floats]:
    """Up to MAX_POINTS steps, the last among them: their request counts, and a row for each field."""
    timeline = summary.run.timeline
    steps = [timeline[at] for at in np.unique(np.linspace(0, len(timeline) - 1, MAX_POINTS).round().astype(int))]
    columns = np.array([[getattr(step, field) for step in steps] for field in fields], dtype=float)
    return np.array([step.requests for step in steps]), columns


def _line(name: str, x: Ints, y: Floats, colour: str, **line: Any) -> go.Scatter:
    mode = "lines" if len(x) > 1 else "markers"
    return go.Scatter(name=escape(name, quote=False), x=x, y=y, mode=mode, line={"color": colour, "width": 2} | line)


def _figure(traces: list[go.Scatter], **y_axis: Any) -> go.Figure:
    layout = {
        "template": "none",
        "height": 340,
        "margin": {"l": 56, "r": 24, "t": 8, "b": 44},
        "font": {"family": "system-ui, sans-serif", "color": "#475569"},
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": {"title": "Requests", "tickformat": ",", "showgrid": False, "zeroline": False, "rangemode": "tozero"},
        "yaxis": {"gridcolor": "#e2e8f0", "zeroline": False} | y_axis,
    }
    return go.Figure(traces, layout)
