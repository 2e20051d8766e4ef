"""Reads rollups. Everything that the product says about a period comes from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from itertools import batched
from operator import or_

import numpy as np
from django.db.models import Q, QuerySet
from numpy.typing import NDArray

from feedback.models import Cut, Rollup
from feedback.rollups.buckets import DAY, HOUR, SPANS, ceil_to, cover, floor_to, spans_kept
from feedback.rollups.usage import Usage
from routing import clock
from routing.engine.arrays import Floats
from routing.engine.assessment import Assessment, assess
from routing.engine.evidence import Evidence
from routing.models import Task

BUCKETS_AT_ONCE = 8

Ints = NDArray[np.int64]


def sum_by(keys: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The distinct rows of `keys`, sorted, and the sum of `values` for each."""
    if not len(keys):
        return keys, values
    order = np.lexsort(keys.T[::-1])
    ordered = keys[order]
    firsts = np.flatnonzero(np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)])
    return ordered[firsts], np.add.reduceat(values[order], firsts)


@dataclass(frozen=True, eq=False)
class Totals:
    """Rollups of one task, a row for each bucket, arm and slice."""

    start: Ints
    routed: NDArray[np.bool_]
    slice: Ints
    judge: Ints  # Its revision.
    usage: Usage
    evidence: Evidence

    def where(self, keep: NDArray[np.bool_]) -> Totals:
        usage, evidence = Usage(self.usage.values[keep]), Evidence(self.evidence.values[keep])
        return Totals(self.start[keep], self.routed[keep], self.slice[keep], self.judge[keep], usage, evidence)

    @property
    def sla(self) -> Totals:
        """The share that the router decides, which is what the SLA covers."""
        return self.where(self.routed)

    @property
    def control(self) -> Totals:
        return self.where(~self.routed)

    def strata(self) -> Evidence:
        """[judges, slices, columns]"""
        shape, places = self.stratum_places()
        sums = np.zeros((*shape, len(Evidence.COLUMNS)))
        keys, summed = sum_by(np.column_stack(places), self.evidence.values)
        sums[tuple(keys.T)] = summed
        return Evidence(sums)

    def stratum_places(self) -> tuple[tuple[int, int], tuple[Ints, Ints]]:
        """How many judges and slices there are, and each row's place among them."""
        (judges, judge), (slices, place) = (np.unique(each, return_inverse=True) for each in (self.judge, self.slice))
        return (len(judges), len(slices)), (judge, place)

    def assess(self) -> Assessment:
        return assess(self.strata())


def _stored(tasks: Sequence[Task], runs: Iterable[tuple[int, int, int]], cut: Cut) -> QuerySet[Rollup]:
    ids, cuts = [task.pk for task in tasks], [cut, Cut.EVALUATION] if cut == Cut.MODEL else [cut]
    wanted = [Q(task__in=ids, cut__in=cuts, span=span, start__gte=first, start__lt=end) for span, first, end in runs]
    return Rollup.objects.filter(reduce(or_, wanted)) if wanted else Rollup.objects.none()


def read_runs(
    tasks: Sequence[Task], runs: Iterable[tuple[int, int, int]], *, cut: Cut = Cut.MODEL, to_date: bool
) -> dict[int, Totals]:
    """By task, its buckets in (span, first start, end) runs.

    Where the judge's record was started afresh in or before the period, earlier verdicts are no evidence.
    """
    found = _stored(tasks, runs, cut)
    rows = list(found.values_list("task_id", "start", "routed", "slice", "judge_revision", "usage", "evidence"))
    task_id, start, routed, slices, judge = np.array([row[:5] for row in rows], dtype=np.int64).reshape(-1, 5).T
    usage, evidence = Usage.from_bytes([row[5] for row in rows]), Evidence.from_bytes([row[6] for row in rows])
    everything = Totals(start, routed == 1, slices, judge, usage, evidence)
    by_task = {}
    for task in tasks:
        own = task_id == task.pk
        by_task[task.pk] = totals = everything.where(own)
        replaced = totals.judge < task.first_counted_revision
        if replaced.any() and (to_date or not replaced.all()):
            totals.evidence.values[replaced] = Evidence(totals.evidence.values[replaced]).without_judge().values
    return by_task


def totals_of(
    tasks: Sequence[Task], start: datetime, end: datetime | None = None, *, cut: Cut = Cut.MODEL
) -> dict[int, Totals]:
    """From `start` to `end`, or to date. Both ends widen to the finest bucket that is still kept there."""
    first, last = _widened(start, end, cut)
    return read_runs(tasks, cover(first, last, SPANS[cut]), cut=cut, to_date=last > clock.now().timestamp())


def usage_by_slice(task: Task, start: datetime, end: datetime, *, cut: Cut) -> tuple[Ints, Usage]:
    """For a cut that may have many thousands of slices: its rows are summed as they are read."""
    stored = _stored([task], cover(*_widened(start, end, cut), SPANS[cut]), cut)
    starts = sorted(stored.values_list("start", flat=True).distinct())
    slices: Ints = np.zeros((0, 1), np.int64)
    sums: Floats = Usage.from_bytes([]).values
    for some in batched(starts, BUCKETS_AT_ONCE):
        rows = list(stored.filter(start__in=some).values_list("slice", "usage"))
        more, usage = np.array([row[0] for row in rows], np.int64), Usage.from_bytes([row[1] for row in rows])
        slices, sums = sum_by(np.append(slices, more)[:, None], np.vstack([sums, usage.values]))
    return slices[:, 0], Usage(sums)


def _widened(start: datetime, end: datetime | None, cut: Cut) -> tuple[int, int]:
    now = clock.now().timestamp()
    first = floor_to(start.timestamp(), spans_kept(cut, start.timestamp(), now)[0])
    if end is None:
        last = ceil_to(now + HOUR, DAY)
    else:
        last = ceil_to(end.timestamp(), spans_kept(cut, end.timestamp(), now)[0])
    return first, last


def window_start(window_days: int, now: datetime) -> datetime:
    return datetime.fromtimestamp(floor_to(now.timestamp() - window_days * DAY, HOUR), UTC)


def window_totals(tasks: Sequence[Task], now: datetime) -> dict[int, Totals]:
    """By task, the totals over its own SLA window."""
    by_task: dict[int, Totals] = {}
    for days in {task.window_days for task in tasks}:
        by_task |= totals_of([task for task in tasks if task.window_days == days], window_start(days, now))
    return by_task
