"""The time axis that a task's charts share."""

from itertools import pairwise
from typing import Any

import numpy as np

from feedback.rollups.read import Totals
from feedback.rollups.timeline import timelines
from routing.engine.arrays import Bools, Floats
from slarconsole.console.charts import figures
from slarconsole.console.charts.figures import Figure, Trace
from slarconsole.console.task_view import TaskView

LONGEST_LULL = 1 / 5  # Of the axis. A longer time without requests shows as a gap.


class Canvas:
    def __init__(self, view: TaskView) -> None:
        self.view, self.axis = view, view.axis
        self.timeline = timelines([view.task], view.axis)[view.task.pk]
        self.totals = self.timeline.totals
        self._edges = np.array(figures.wall_times([view.axis.edges[0], *view.axis.ends]))
        self._marks = figures.marks(view.events, overlap_s=len(view.axis) * view.axis.step / 60)
        self.times: list[str] = self._edges[1:].tolist()

    def per_step(self, totals: Totals, *columns: str) -> Floats:
        return self.timeline.per_step(totals, *columns)

    def ratio_line(self, name: str, part: Floats, whole: Floats, colour: str, **style: Any) -> Trace:
        kept = _outside_lulls(whole)
        return figures.line(name, self._edges[1:][kept].tolist(), figures.ratio(part, whole)[kept], colour, **style)

    def ratio_area(self, name: str, part: Floats, whole: Floats, colour: str) -> Trace:
        kept = _outside_lulls(whole)
        edges = self._edges[np.append(True, kept)].tolist()
        return figures.area(name, edges, figures.ratio(part, whole)[kept], colour)

    def area(self, name: str, heights: Floats, colour: str) -> Trace:
        return figures.area(name, self._edges.tolist(), heights, colour)

    def figure(self, traces: list[Trace], summary: str, y_axis: dict[str, Any]) -> Figure:
        first, last = self.axis.edges[0], self.axis.ends[-1]
        shown = figures.wall_times([first, last + (last - first) / 100])  # Keeps the newest point and mark whole.
        return figures.figure(traces, summary, xaxis={"type": "date", "range": shown}, yaxis=y_axis, **self._marks)


def _outside_lulls(counts: Floats) -> Bools:
    """All steps but the empty ones of a short lull, which would break thin traffic's lines into dots."""
    kept = np.ones(len(counts), dtype=bool)
    busy = np.flatnonzero(counts > 0.5)
    for before, after in pairwise(busy):
        kept[before + 1 : after] = after - before > LONGEST_LULL * len(counts)
    return kept
