"""Rollups along a time axis: what happened in each step, and how the SLA window stood when the step ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import pairwise

import numpy as np

from feedback.models import Cut
from feedback.rollups.buckets import DAY, HOUR, SPANS, ceil_to, cover, floor_to, spans_kept
from feedback.rollups.read import Ints, Totals, read_runs, window_start
from routing.engine.arrays import Floats
from routing.engine.assessment import Assessment, assess
from routing.engine.evidence import Evidence
from routing.models import Task

STEPS_S = (10, 30, 60, 300, 900, 1800, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY, 30 * DAY)
MAX_BUCKETS = 400  # Of one span, for one axis. With the number of steps, this bounds a read.


@dataclass(frozen=True, eq=False)
class Axis:
    edges: Ints  # Unix times: step `i` runs from edge `i` to edge `i + 1`.
    step: int
    now: float

    @classmethod
    def over(cls, start: datetime, end: datetime, *, now: datetime, steps: int) -> Axis:
        """The finest axis with at most about `steps` whole steps that the rollups can still fill."""
        first, last = start.timestamp(), min(end, now).timestamp()
        spans = [span for span in spans_kept(Cut.MODEL, first, now.timestamp()) if last - first <= MAX_BUCKETS * span]
        least = max((last - first) / steps, min(spans, default=DAY))
        step = next((step for step in STEPS_S if step >= least), ceil_to(least, DAY))
        origin = floor_to(first, step)
        return cls(np.arange(origin, max(ceil_to(last, step), origin + step) + 1, step), step, now.timestamp())

    def within(self, start: datetime, end: datetime | None) -> Axis:
        """With its first and last step cut to a period that is `countable`."""
        last = min(end.timestamp(), self.edges[-1]) if end else self.edges[-1]
        return replace(self, edges=self.edges.clip(int(start.timestamp()), int(last)))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def ends(self) -> Floats:
        """When each step ended. The last may still be running."""
        return np.minimum(self.edges[1:], self.now)

    def window_starts(self, window_days: int) -> Ints:
        moments = (datetime.fromtimestamp(end, UTC) for end in self.ends)
        return np.array([window_start(window_days, moment).timestamp() for moment in moments], dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Timeline:
    task: Task
    axis: Axis
    history: Totals  # Reaches back to the start of the first step's SLA window.

    @cached_property
    def totals(self) -> Totals:
        """Over the axis alone."""
        return self.history.where(self.history.start >= self.axis.edges[0])

    def step_of(self, totals: Totals) -> Ints:
        """For each row of `totals`, which is a part of `self.totals`."""
        return self.axis.edges.searchsorted(totals.start, side="right") - 1

    def per_step(self, totals: Totals, *columns: str) -> Floats:
        """The sum of some usage columns in each step."""
        amounts = sum(totals.usage[column] for column in columns)
        return np.bincount(self.step_of(totals), amounts, len(self.axis)).astype(np.float64)

    def per_window(self, column: str) -> Floats:
        """The sum of a usage column over the SLA window, at the end of each step."""
        sla = self.history.sla
        return np.asarray(self._window_sums(sla, sla.usage[column][:, None]).sum(axis=(1, 2, 3)))

    @cached_property
    def assessments(self) -> list[Assessment]:
        """Of the SLA window, at the end of each step."""
        sla = self.history.sla
        return [assess(Evidence(strata)) for strata in self._window_sums(sla, sla.evidence.values)]

    def _window_sums(self, totals: Totals, values: Floats) -> Floats:
        """[steps, judges, models, columns]"""
        starts, ends = self.axis.window_starts(self.task.window_days), self.axis.edges[1:]
        edges = np.union1d(starts, ends)
        shape, places = totals.stratum_places()
        before = np.zeros((len(edges), *shape, values.shape[1]))
        np.add.at(before, (edges.searchsorted(totals.start, side="right"), *places), values)
        before = before.cumsum(axis=0)
        return np.asarray(before[edges.searchsorted(ends)] - before[edges.searchsorted(starts)])


def timelines(tasks: Sequence[Task], axis: Axis) -> dict[int, Timeline]:
    found: dict[int, Timeline] = {}
    for days in {task.window_days for task in tasks}:
        alike = [task for task in tasks if task.window_days == days]
        runs = _runs(np.union1d(axis.window_starts(days), axis.edges).tolist())
        read = read_runs(alike, runs, to_date=bool(axis.edges[-1] >= axis.now))
        found |= {task.pk: Timeline(task, axis, read[task.pk]) for task in alike}
    return found


def _runs(edges: list[int]) -> list[tuple[int, int, int]]:
    """The fewest (span, first start, end) runs of buckets of which none straddles an edge."""
    runs: list[tuple[int, int, int]] = []
    for span, first, end in (run for pair in pairwise(edges) for run in cover(*pair, SPANS[Cut.MODEL])):
        if runs and runs[-1][0] == span:
            first = runs.pop()[1]
        runs.append((span, first, end))
    return runs
