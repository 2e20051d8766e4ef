"""How the SLA window stood at each moment: satisfaction, and the queue."""

from typing import Any

import numpy as np

from feedback.reporting.config_changes import Promise, promises_of
from routing import formatting
from routing.engine.arrays import Floats
from slarconsole.console import wording
from slarconsole.console.charts import figures
from slarconsole.console.charts.canvas import Canvas
from slarconsole.console.charts.figures import ACCENT, INK, MUTED, PERCENT_AXIS, THUMBS, Figure, Values, line

NOTHING_ROUTED = "No routed requests in the SLA window."
VAGUE = 2  # Times the usual width of the interval.
SPLIT_BEYOND = 0.15  # Thumbs this far under the target get a scale of their own.


def satisfaction(canvas: Canvas) -> Figure:
    window, times = canvas.timeline.assessments, canvas.times
    if not any(each.answers for each in window):
        return figures.nothing(NOTHING_ROUTED)
    estimate, low, high = figures.columns(window, "estimate", "low", "high")
    mean_targets = np.array([each.target for each in window], dtype=float)
    targets = _targets(canvas)
    targets = np.where(np.isnan(targets), mean_targets, targets)
    traces = [
        figures.with_interval(line("Estimate", times, estimate, ACCENT), low, high),
        *figures.band(times, low, high),
        line("Target", times, targets, INK, width=1.25, dash="6px,4px", shape="hvh"),
    ]
    if (abs(mean_targets - targets) > 0.0005).any():
        traces.append(line("Window's mean target", times, mean_targets, MUTED, width=1, dash="2px,2px"))
    praise, complaints = map(canvas.timeline.per_window, ("praise", "complaints"))
    praised = figures.ratio(praise, praise + complaints)
    thumbs = line("Raw thumbs", times, praised, THUMBS, width=1.5)
    summary = (
        f"Satisfaction ends at {wording.satisfaction(window[-1])}; raw thumbs at {formatting.percent(praised[-1])}."
    )
    if window[-1].estimate and targets[-1] - praised[-1] > SPLIT_BEYOND:
        label = f"{formatting.percent(praised[-1], 0)} of thumbs are up"
        return figures.with_strip(canvas.figure(traces, summary, _y_axis(low, high, targets)), thumbs, label)
    return canvas.figure([*traces, thumbs], summary, PERCENT_AXIS)


def backlog(canvas: Canvas) -> Figure:
    window = canvas.timeline.assessments
    if not any(each.answers for each in window):
        return figures.nothing(NOTHING_ROUTED)
    owed = np.array([each.shortfall for each in window])
    traces = [
        canvas.area("Backlog", owed.clip(min=0), "var(--debt)") | {"fill": "tozeroy"},
        canvas.area("Surplus", owed.clip(max=0), figures.wash(MUTED, 25)) | {"fill": "tozeroy"},
    ]
    summary = f"The backlog ends at {formatting.count(window[-1].backlog)} satisfied answers."
    return canvas.figure(traces, summary, {"hoverformat": ",.1f", "zeroline": True})


def _y_axis(low: Values, high: Values, targets: Floats) -> dict[str, Any]:
    """A young task's first, vague estimates may leave the frame, so that the rest can be read."""
    ends = np.array([low, high], dtype=float)
    widths = ends[1] - ends[0]
    shown = np.append(ends[:, widths <= VAGUE * max(np.nanmedian(widths), widths[-1])], targets)
    shown = shown[np.isfinite(shown)]
    margin = np.ptp(shown) / 20
    return PERCENT_AXIS | {"range": [shown.min() - margin, shown.max() + margin]}


def _targets(canvas: Canvas) -> Floats:
    """The target that was set at the end of each step. NaN where it followed the safe model."""
    task, (start, end) = canvas.view.task, canvas.view.drawn
    promises = promises_of(task, start, end) or [Promise(start, task.target, task.max_drop)]
    since = np.array([promise.since.timestamp() for promise in promises])
    latest = np.maximum(since.searchsorted(canvas.axis.ends, side="right") - 1, 0)
    return np.array([promises[at].target for at in latest.tolist()], dtype=np.float64)
