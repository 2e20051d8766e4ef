"""Predicted against real satisfaction: over time, and as a reliability plot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from feedback.models import Cut
from feedback.rollups.read import Totals
from routing import formatting
from routing.engine.assessment import MIN_AUDITS, Assessment
from slarconsole.console import wording
from slarconsole.console.charts import figures
from slarconsole.console.charts.canvas import Canvas
from slarconsole.console.charts.figures import MUTED, PERCENT_AXIS, Figure, Trace, Values

AUDITS_PER_POINT = 2 * MIN_AUDITS
MAX_POINTS = 24


class Stretch(NamedTuple):
    start: float
    middle: float  # When its audits were drawn, on average.
    end: float
    real: Assessment


def divergence(canvas: Canvas, model_id: int | None) -> Figure:
    """Of one model, or of all."""
    totals = canvas.totals.where(canvas.totals.slice == model_id) if model_id else canvas.totals
    predicted, answered = canvas.per_step(totals, "predicted"), canvas.per_step(totals, "answered")
    if not answered.any():
        return figures.nothing("No answers in this range.")
    traces = [canvas.ratio_line("Predicted", predicted, answered, MUTED, width=1.25)]
    if stretches := [each for each in _stretches(canvas, totals) if each.real.estimate is not None]:
        start, middle, end = map(np.array, figures.columns(stretches, "start", "middle", "end"))
        dots = _real(figures.wall_times(middle), [each.real for each in stretches])
        traces.append(dots | {"error_x": figures.whiskers(1000 * (middle - start), 1000 * (end - middle), 1)})
    whole = totals.assess()
    summary = f"Predicted {formatting.percent(whole.predicted)}; real {wording.satisfaction(whole)}."
    return canvas.figure(traces, summary, PERCENT_AXIS)


def reliability(canvas: Canvas) -> Figure:
    totals = canvas.view.totals(Cut.PREDICTED)
    tenths = [totals.where(totals.slice == tenth).assess() for tenth in np.unique(totals.slice)]
    if not (tenths := [each for each in tenths if each.estimate is not None]):
        return figures.nothing(f"No tenth of the predictions has {MIN_AUDITS} answered audits in this range.")
    predicted, low = figures.columns(tenths, "predicted", "low")
    ends = [max(min(predicted + low) - 0.05, 0), 1]
    ideal = figures.line("Perfect prediction", ends, ends, MUTED, width=1.25, dash="4px,3px") | {"hoverinfo": "skip"}
    pairs = (f"{formatting.percent(each.predicted)} predicted, {wording.satisfaction(each)} real." for each in tenths)
    x_axis = PERCENT_AXIS | {"title": {"text": "Predicted"}, "fixedrange": True}
    return figures.figure([ideal, _real(predicted, tenths)], " ".join(pairs), xaxis=x_axis, yaxis=PERCENT_AXIS)


def _real(x: Values, assessments: Sequence[Assessment]) -> Trace:
    # A slice may hold too few reviewers' verdicts to correct a judge that is corrected for the whole task.
    name = "Real, with the judge uncorrected" if any(each.basis == "judge" for each in assessments) else "Real"
    return figures.dots(name, x, *figures.columns(assessments, "estimate", "low", "high"))


def _stretches(canvas: Canvas, totals: Totals) -> Iterator[Stretch]:
    """Runs of steps with enough audits for an estimate each.

    They are cut from the newest back, so that a change that is only minutes old has a point of its own.
    """
    axis = canvas.axis
    audits = np.bincount(canvas.timeline.step_of(totals), totals.evidence["audits"], len(axis))
    end, least_steps, least_audits = len(axis), 1, MIN_AUDITS
    for first in reversed(range(len(axis))):
        held = audits[first:end]
        if (held.sum() >= least_audits and len(held) >= least_steps) or (first == 0 and held.sum() > 0.5):
            inside = (totals.start >= axis.edges[first]) & (totals.start < axis.edges[end])
            middle = float(np.average(axis.ends[first:end], weights=held))
            yield Stretch(axis.edges[first], middle, axis.ends[end - 1], totals.where(inside).assess())
            end, least_steps, least_audits = first, len(axis) // MAX_POINTS, AUDITS_PER_POINT
