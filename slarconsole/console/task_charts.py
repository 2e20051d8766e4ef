"""The charts of a task's page, by the name of their anchor."""

from typing import Any

import numpy as np

from feedback.edits import targets_of
from feedback.models import Cut
from feedback.timeline import Timeline, timelines
from feedback.totals import Totals
from routing.engine.arrays import Floats
from routing.engine.assessment import MIN_AUDITS
from slarconsole.console import figures, wording
from slarconsole.console.figures import ACCENT, INK, MUTED, PERCENT_AXIS, Figure, Trace, line, ratio
from slarconsole.console.task_view import TaskView

NO_TRAFFIC = "No requests in this range."
AUDITS_PER_POINT = 2 * MIN_AUDITS
MAX_POINTS = 24
REQUESTS_PER_RATE = 600
SPLIT_BEYOND = 0.15  # Thumbs this far under the target get a scale of their own.
THUMBS = "var(--thumbs)"


class TaskCharts:
    def __init__(self, view: TaskView, model_id: int | None = None) -> None:
        """`model_id` narrows the comparison of predicted with real satisfaction to one model."""
        self._view, self._model_id = view, model_id
        self._timeline: Timeline = timelines([view.task], view.axis)[view.task.pk]
        self._all, self._sla = self._timeline.totals, self._timeline.totals.sla
        self._edges = figures.wall_times([view.axis.edges[0], *view.axis.ends])
        self._times = self._edges[1:]
        self._marks = figures.marks(view.events)

    def all(self) -> dict[str, Figure]:
        by_window = (self.satisfaction, self.backlog)
        by_step = (self.spend, self.models, self.divergence, self.reliability, self.rates)
        busy = self._all.usage.sum("requests") > 0.5
        return {
            chart.__name__: chart() if busy or chart in by_window else figures.nothing(NO_TRAFFIC)
            for chart in by_window + by_step
        }

    def satisfaction(self) -> Figure:
        window, last = self._timeline.assessments, self._timeline.assessments[-1]
        if not any(each.requests for each in window):
            return figures.nothing("The router decided no request in the SLA window.")
        estimate, low, high = ([getattr(each, name) for each in window] for name in ("estimate", "low", "high"))
        praise, complaints = map(self._timeline.per_window, ("praise", "complaints"))
        targets, mean_targets = self._targets(), np.array([each.target for each in window], dtype=float)
        traces = [
            figures.with_interval(line("Estimate", self._times, estimate, ACCENT), low, high),
            *figures.band(self._times, low, high),
            line("Target", self._times, targets, INK, width=1.25, dash="6px,4px", shape="hvh"),
        ]
        if (abs(mean_targets - targets) > 0.0005).any():
            traces.append(line("Window's mean target", self._times, mean_targets, MUTED, width=1, dash="2px,2px"))
        thumbs = line("Raw thumbs", self._times, ratio(praise, praise + complaints), THUMBS, width=1.5)
        summary = (
            f"Satisfaction ends at {wording.satisfaction(last)}; raw thumbs at {wording.percent(thumbs['y'][-1])}."
        )
        if not ((targets - thumbs["y"])[-1] > SPLIT_BEYOND and last.estimate):
            return self._over_time([*traces, thumbs], summary, PERCENT_AXIS)
        drawn = self._over_time(traces, summary, PERCENT_AXIS)
        figures.add_strip(drawn, thumbs)
        return drawn

    def backlog(self) -> Figure:
        window = self._timeline.assessments
        if not any(each.requests for each in window):
            return figures.nothing("The router decided no request in the SLA window.")
        owed = np.array([each.shortfall for each in window])
        traces = [
            figures.area("Backlog", self._edges, owed.clip(min=0), "var(--debt)") | {"fill": "tozeroy"},
            figures.area("Surplus", self._edges, owed.clip(max=0), figures.FAINT) | {"fill": "tozeroy"},
        ]
        summary = f"The backlog ends at {wording.count(window[-1].backlog)} satisfied answers."
        return self._over_time(traces, summary, {"hoverformat": ",.1f", "zeroline": True})

    def spend(self) -> Figure:
        def per_thousand(totals: Totals, *columns: str) -> Floats:
            return 1000 * ratio(self._timeline.per_step(totals, *columns), self._timeline.per_step(totals, "requests"))

        safe = per_thousand(self._all, "safe_cost_usd")
        traces = [
            line("Routed", self._times, per_thousand(self._sla, "cost_usd", "judge_cost_usd"), ACCENT),
            line("Safe model, estimated", self._times, safe, MUTED, width=1.5, dash="4px,3px"),
        ]
        if self._all.control.usage.sum("requests"):
            traces.append(line("Control group", self._times, per_thousand(self._all.control, "cost_usd"), INK, width=1))
        spent, instead = wording.usd(self._all.usage.spend_usd), wording.usd(self._all.usage.sum("safe_cost_usd"))
        summary = f"{spent} was spent, against an estimated {instead} on the safe model."
        return self._over_time(traces, summary, figures.dollar_axis([y for trace in traces for y in trace["y"]]))

    def models(self) -> Figure:
        if not (everything := self._sla.usage.sum("requests")):
            return figures.nothing("Every request in this range went to the control group.")
        requests, traces, shares = self._timeline.per_step(self._sla, "requests"), [], []
        for model, colour in self._view.coloured_models(self._all):
            own = self._timeline.per_step(self._sla.where(self._sla.slice == model.pk), "requests")
            traces.append(figures.area(model.name, self._edges, ratio(own, requests), colour) | {"stackgroup": "all"})
            shares.append(f"{model.name} {wording.percent(own.sum() / everything)}")
        return self._over_time(traces, f"Shares of traffic: {', '.join(shares)}.", PERCENT_AXIS | {"range": [0, 1]})

    def divergence(self) -> Figure:
        totals = self._all.where(self._all.slice == self._model_id) if self._model_id else self._all
        if not totals.usage.sum("answered"):
            return figures.nothing("No answers in this range.")
        predicted = ratio(self._timeline.per_step(totals, "predicted"), self._timeline.per_step(totals, "answered"))
        traces = [line("Predicted", self._times, predicted, MUTED, width=1.25)]
        if verified := [
            (at, real) for at, part in self._stretches(totals) if (real := part.assess()).estimate is not None
        ]:
            columns = ([getattr(real, name) for _, real in verified] for name in ("estimate", "low", "high"))
            traces.append(
                figures.dots("Real, with 95% interval", figures.wall_times(at for at, _ in verified), *columns)
            )
        whole = totals.assess()
        summary = f"Predicted {wording.percent(whole.predicted)}; real {wording.satisfaction(whole)}."
        return self._over_time(traces, summary, PERCENT_AXIS)

    def reliability(self) -> Figure:
        totals = self._view.totals(Cut.PREDICTED)
        tenths = [totals.where(totals.slice == tenth).assess() for tenth in np.unique(totals.slice)]
        if not (tenths := [each for each in tenths if each.estimate is not None]):
            return figures.nothing(f"No tenth of the predictions has {MIN_AUDITS} answered audits in this range.")
        x, y, low, high = (
            [getattr(each, name) for each in tenths] for name in ("predicted", "estimate", "low", "high")
        )
        ends = [max(min(x + low) - 0.05, 0), 1]
        ideal = line("Perfect prediction", ends, ends, MUTED, width=1.25, dash="4px,3px") | {"hoverinfo": "skip"}
        pairs = (f"{wording.percent(each.predicted)} predicted, {wording.satisfaction(each)} real" for each in tenths)
        x_axis = PERCENT_AXIS | {"title": {"text": "Predicted"}, "fixedrange": True}
        traces = [ideal, figures.dots("Real, with 95% interval", x, y, low, high)]
        return figures.figure(traces, "; ".join(pairs) + ".", xaxis=x_axis, yaxis=PERCENT_AXIS)

    def rates(self) -> Figure:
        requests = self._timeline.per_step(self._all, "requests")
        steps = int(np.clip(REQUESTS_PER_RATE / np.median(requests[requests > 0]), 1, max(len(requests) // 8, 1)))

        def smoothed(counts: Floats) -> Floats:
            """Where traffic is thin, a step takes in those before it. An empty step stays a gap."""
            return np.convolve(counts, np.ones(steps))[: len(counts)] * (requests > 0)

        traces, means = [], []
        for name, totals, columns, whole, colour, dash in (
            ("Explored", self._sla, ["explored"], "requests", ACCENT, "solid"),
            ("Rated by users", self._all, ["praise", "complaints"], "answered", THUMBS, "solid"),
            ("Drawn for audit", self._all, ["audits_drawn"], "answered", MUTED, "2px,2px"),
            ("Audited", self._all, ["audits_answered"], "answered", "var(--series-5)", "solid"),
        ):
            part, of = self._timeline.per_step(totals, *columns), self._timeline.per_step(totals, whole)
            traces.append(line(name, self._times, ratio(smoothed(part), smoothed(of)), colour, width=1.5, dash=dash))
            means.append(f"{name}: {wording.percent(part.sum() / max(of.sum(), 1))}.")
        return self._over_time(traces, " ".join(means), PERCENT_AXIS | {"rangemode": "tozero"})

    def _targets(self) -> Floats:
        """The target that was set at the end of each step."""
        targets = targets_of(self._view.task, *self._view.period) or [(self._view.period[0], self._view.task.target)]
        since = np.array([at.timestamp() for at, _ in targets])
        latest = np.maximum(since.searchsorted(self._view.axis.ends, side="right") - 1, 0)
        return np.array([target for _, target in targets])[latest]

    def _stretches(self, totals: Totals) -> list[tuple[float, Totals]]:
        """Runs of steps with enough audits for an estimate each, and where their audits lie on average.

        They are cut from the newest back, so that a change that is only minutes old has a point of its own.
        """
        axis, audits = self._view.axis, self._timeline.per_step(totals, "audits_answered")
        if not audits.any():  # Ratings that were declared random count as audits.
            audits = self._timeline.per_step(totals, "praise", "complaints")
        stretches, end = [], len(axis)
        for first in reversed(range(len(axis))):
            held = audits[first:end]
            enough = held.sum() >= AUDITS_PER_POINT and end - first >= len(axis) // MAX_POINTS * bool(stretches)
            if enough or (first == 0 and held.sum() > 0.5):
                inside = (totals.start >= axis.edges[first]) & (totals.start < axis.edges[end])
                stretches.append((float(np.average(axis.ends[first:end], weights=held)), totals.where(inside)))
                end = first
        return stretches

    def _over_time(self, traces: list[Trace], summary: str, y_axis: dict[str, Any]) -> Figure:
        axis = self._view.axis
        # The margin keeps the newest point, and a mark beside it, whole.
        shown = figures.wall_times([axis.edges[0], axis.ends[-1] + (axis.ends[-1] - axis.edges[0]) / 100])
        return figures.figure(traces, summary, xaxis={"type": "date", "range": shown}, yaxis=y_axis, **self._marks)
