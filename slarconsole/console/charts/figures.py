"""Plotly figures as plain data. Colours are the stylesheet's tokens, which the browser resolves for its theme.

Plotly's Python classes would spend longer validating a figure than the database spends on reading it.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from textwrap import wrap
from typing import Any

import numpy as np
import orjson
from django.utils import timezone

from routing.engine.arrays import Floats
from slarconsole.console.events import Mark

Trace = dict[str, Any]
Figure = dict[str, Any]
Values = Floats | Sequence[Any]

ACCENT, INK, MUTED, THUMBS = "var(--accent)", "var(--ink)", "var(--muted)", "var(--thumbs)"
SERIES_COLOURS = 12
MAX_NAMED = 6  # Events in one label.
PERCENT_AXIS = {"tickformat": ".1~%", "hoverformat": ".1%"}


def dollar_axis(amounts: Values) -> dict[str, Any]:
    """From zero, with as many decimals as its ticks need."""
    largest = np.nanmax([*amounts, 0])
    ticks = ",.0f" if largest >= 5 else ".2f" if largest >= 0.05 else "~f"
    return {"tickprefix": "$", "tickformat": ticks, "hoverformat": ",.3r", "rangemode": "tozero"}


def series_colour(place: int) -> str:
    return f"var(--series-{place % SERIES_COLOURS})"


def wash(colour: str, percent: int = 17) -> str:
    return f"color-mix(in srgb, {colour} {percent}%, transparent)"


def as_text(text: str) -> str:
    """Plotly reads labels as a subset of HTML."""
    return escape(text, quote=False)


def wall_times(unix_times: Iterable[float]) -> list[str]:
    """Plotly knows no time zones, so it gets the visitor's wall clock."""
    zone = timezone.get_current_timezone()
    return [datetime.fromtimestamp(at, UTC).astimezone(zone).isoformat(" ")[:19] for at in unix_times]


def columns(records: Sequence[object], *names: str) -> list[list[Any]]:
    return [[getattr(record, name) for record in records] for name in names]


def ratio(part: Floats, whole: Floats) -> Floats:
    """Missing where there is nothing to divide by, which leaves a gap in a line."""
    return part / np.where(whole > 0.5, whole, np.nan)


def line(name: str, x: Values, y: Values, colour: str, **style: Any) -> Trace:
    known = np.pad(np.isfinite(np.array(y, dtype=float)), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # A point between two gaps has no line to show it.
    trace = {"name": as_text(name), "x": x, "y": y, "mode": "lines", "line": {"color": colour, "width": 2} | style}
    if alone.any() and style.get("width", 1):
        trace |= {"mode": "lines+markers", "marker": {"color": colour, "size": 5 * alone, "line": {"width": 0}}}
    return trace


def band(x: Values, low: Values, high: Values) -> list[Trace]:
    """An interval's area. Each stretch between gaps is an outline of its own, so that no gap is painted over."""
    known = np.flatnonzero(np.isfinite(np.array(low, dtype=float)))
    outline: list[tuple[Any, Any]] = []
    for stretch in (each.tolist() for each in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)):
        outline += [*((x[at], low[at]) for at in stretch), *((x[at], high[at]) for at in stretch[::-1]), (None, None)]
    across, up = zip(*outline, strict=True)
    style = {"fill": "toself", "fillcolor": wash(ACCENT), "hoverinfo": "skip", "mode": "lines", "line": {"width": 0}}
    return [{"name": "95% interval", "x": across, "y": up, **style}] if len(known) else []


def area(name: str, edges: Values, heights: Floats, colour: str) -> Trace:
    """A block for each step, from the edge before it to its own. An empty step has no height."""
    outline = {"x": edges, "y": np.nan_to_num(np.append(heights[0], heights)), "mode": "lines"}
    return {"name": as_text(name), "fillcolor": colour, "line": {"color": colour, "width": 0, "shape": "vh"}, **outline}


def with_strip(drawn: Figure, trace: Trace, label: str) -> Figure:
    """Puts a share under the chart on a shaded scale of its own, where it cannot flatten the other lines."""
    layout, colour, top = drawn["layout"], trace["line"]["color"], 0.2
    ground = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "yref": "paper", "y0": 0, "y1": top, "layer": "below"}
    scale = {"domain": [0, top], "range": [-0.04, 1.04], "dtick": 0.5, "showgrid": False, "tickfont": {"color": colour}}
    side = "top" if trace["y"][-1] < 0.5 else "bottom"  # Clear of the line.
    place = {"xref": "paper", "x": 0.98, "xanchor": "right", "yref": "y2", "y": int(side == "top"), "yanchor": side}
    changed = {
        "annotations": [*layout["annotations"], place | {"text": label, "showarrow": False, "font": {"color": colour}}],
        "shapes": [*layout["shapes"], ground | {"fillcolor": wash(colour, 8), "line": {"width": 0}}],
        "xaxis": layout["xaxis"] | {"anchor": "y2"},
        "yaxis": layout["yaxis"] | {"domain": [top + 0.08, 1]},
        "yaxis2": PERCENT_AXIS | scale,
    }
    return figure([*drawn["data"], trace | {"yaxis": "y2"}], drawn["summary"], **layout | changed)


def with_interval(trace: Trace, low: Values, high: Values, number: str = ".1%", unit: str = "") -> Trace:
    """Makes the hover label give the interval too."""
    estimate, least, most = (f"{unit}%{{{value}:{number}}}" for value in ("y", "customdata[0]", "customdata[1]"))
    return trace | {"customdata": list(zip(low, high, strict=True)), "hovertemplate": f"{estimate} ({least} to {most})"}


def whiskers(below: Floats, above: Floats, thickness: float) -> dict[str, Any]:
    style = {"color": wash(ACCENT, 55), "thickness": thickness, "width": 0}
    return {"array": above, "arrayminus": below, "symmetric": False, **style}


def dots(name: str, x: Values, y: Values, low: Values, high: Values) -> Trace:
    """Estimates with their intervals as whiskers."""
    trace = {"name": name, "x": x, "y": y, "mode": "markers", "marker": {"color": ACCENT, "size": 7}}
    return with_interval(trace | {"error_y": whiskers(np.subtract(y, low), np.subtract(high, y), 2)}, low, high)


def marks(events: Sequence[Mark], overlap_s: float) -> dict[str, Any]:
    """Layout that puts a rule and a sign on a time axis for each event: a triangle for an alert, else a diamond.

    Signs within `overlap_s` of each other hide each other, so each one's label names them all.
    """
    shapes, annotations = [], []
    for event, at in zip(events, wall_times(event.at.timestamp() for event in events), strict=True):
        sign, colour = ("▲", "var(--bad)") if event.alert else ("◆", MUTED)
        rule = {"color": wash(colour, 60), "width": 1, "dash": "2px,3px"}
        shapes.append({"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": rule})
        near = [other for other in events if abs(other.at - event.at).total_seconds() <= overlap_s]
        together = (part for other in near[:MAX_NAMED] for part in wrap(other.text, 48))
        place = {"x": at, "y": 1, "yref": "paper", "xanchor": "center", "yanchor": "bottom", "showarrow": False}
        label = {"text": sign, "font": {"color": colour, "size": 11}, "hovertext": "<br>".join(map(as_text, together))}
        annotations.append(place | label)
    return {"shapes": shapes, "annotations": annotations}


def figure(traces: Sequence[Trace], summary: str, **layout: Any) -> Figure:
    """`summary` says in words what the chart shows, for those who cannot see it."""
    return {"data": traces, "layout": layout, "summary": summary}


def nothing(reason: str) -> Figure:
    return {"data": [], "summary": reason}


def as_json(figures: dict[str, Figure]) -> bytes:
    """orjson writes arrays, and writes NaN as the null that Plotly takes for a gap."""
    return orjson.dumps(figures, option=orjson.OPT_SERIALIZE_NUMPY)
