"""The rows of a task's two tables: by model, and by predicted difficulty."""

from dataclasses import dataclass

import numpy as np

from feedback.models import Cut
from feedback.rollups.read import Totals
from feedback.rollups.usage import LATENCY_BOUNDS_MS, Usage
from routing import formatting
from routing.engine.assessment import Assessment, status_of
from routing.models import LanguageModel
from slarconsole.console.task_view import TaskView


@dataclass(frozen=True)
class Part:
    """Some of a task's traffic."""

    usage: Usage
    assessment: Assessment
    share: float | None

    @property
    def requests(self) -> float:
        return self.usage.sum("requests")

    @property
    def cost_usd(self) -> float:
        return round(self.usage.sum("cost_usd"), 9)

    @property
    def cost_per_thousand(self) -> float | None:
        each = self.usage.ratio("cost_usd", of="requests")
        return each and 1000 * each

    @property
    def latency_s(self) -> float | None:
        mean = self.usage.ratio("latency_ms", of="timed")
        return mean and mean / 1000

    @property
    def slow_end(self) -> str:
        """The 95th percentile of latency, as closely as the rollups' bins can place it."""
        for bound in LATENCY_BOUNDS_MS:
            if (self.usage.ratio(f"within_{bound}_ms", of="timed") or 0) >= 0.95:
                return f"p95 ≤ {formatting.duration(bound / 1000)}"
        return f"p95 > {formatting.duration(LATENCY_BOUNDS_MS[-1] / 1000)}"

    @property
    def errors(self) -> float:
        return self.usage.sum("errors")

    @property
    def error_rate(self) -> float | None:
        calls = self.requests - self.usage.sum("failed") + self.errors
        return self.errors / calls if calls > 0.5 else None

    @property
    def starved(self) -> bool:
        return status_of(self.assessment, self.assessment.target or 0) == "breached"


def part_of(totals: Totals, whole: Totals | None = None) -> Part:
    requests = whole.usage.sum("requests") if whole else 0
    return Part(totals.usage, totals.assess(), totals.usage.sum("requests") / requests if requests > 0.5 else None)


def by_model(view: TaskView, totals: Totals) -> list[tuple[LanguageModel, str, Part]]:
    sla = totals.sla
    coloured = view.coloured_models(totals)
    return [(model, colour, part_of(sla.where(sla.slice == model.pk), sla)) for model, colour in coloured]


def by_difficulty(view: TaskView) -> list[tuple[str, Part]]:
    sla = view.totals(Cut.DIFFICULTY).sla
    return [
        (f"{10 * tenth}–{10 * tenth + 10}%", part_of(sla.where(sla.slice == tenth), sla))
        for tenth in np.unique(sla.slice)
    ]
