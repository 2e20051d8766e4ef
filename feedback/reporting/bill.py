"""Where a period's spend went: by the model that was called, and by the values of the task's report tag."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from feedback.models import Cut, TagValue
from feedback.rollups.read import Totals, sum_by, usage_by_slice
from feedback.rollups.usage import Usage
from routing.formatting import DUST
from routing.models import LanguageModel, Task

LEAST_USD = 10 * DUST


@dataclass(frozen=True)
class Line:
    """One model's part of a bill, or one tag value's. The four kinds of token do not overlap."""

    name: str
    requests: int
    calls: int
    estimated_calls: int
    uncached_input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    serving_usd: float
    judge_usd: float
    trial_usd: float
    evaluation_usd: float

    @classmethod
    def of(cls, name: str, usage: Usage) -> Line:
        sums = dict(zip(Usage.COLUMNS, usage.total().values.tolist(), strict=True))
        return cls(
            name,
            round(sums["requests"]),
            round(sums["requests"] - sums["failed"] + sums["further_calls"]),
            round(sums["estimated_calls"]),
            round(sums["input_tokens"] - sums["cached_tokens"] - sums["cache_write_tokens"]),
            *(round(sums[f"{kind}_tokens"]) for kind in ("cached", "cache_write", "output")),
            *(sums[f"{kind}cost_usd"] for kind in ("", "judge_", "trial_", "evaluation_")),
        )

    @property
    def spend_usd(self) -> float:
        return self.serving_usd + self.judge_usd + self.trial_usd + self.evaluation_usd


def by_model(tasks_totals: Iterable[Totals]) -> list[Line]:
    """Summed over these tasks, the dearest first."""
    names, sums = dict(LanguageModel.objects.values_list("pk", "name")), defaultdict(list)
    for totals in tasks_totals:
        for (model_id,), values in zip(*sum_by(totals.slice[:, None], totals.usage.values), strict=True):
            sums[names[model_id]].append(values)
    lines = [Line.of(name, Usage(values)) for name, values in sums.items()]
    return _dearest_first(line for line in lines if line.calls or line.spend_usd > LEAST_USD)


def by_tag(task: Task, totals: Totals, start: datetime, end: datetime) -> list[Line]:
    """The dearest first. What has no value of the tag comes last, without a name, so that the lines add up."""
    values = dict(TagValue.objects.filter(task=task, name=task.report_tag).values_list("pk", "value"))
    ids, usage = usage_by_slice(task, start, end, cut=Cut.TAG)
    current = np.isin(ids, list(values))  # The task may have named another tag before.
    lines = [Line.of(values[pk], Usage(row)) for pk, row in zip(ids[current], usage.values[current], strict=True)]
    rest = Line.of("", Usage(totals.usage.total().values - usage.values[current].sum(axis=0)))
    return [line for line in (*_dearest_first(lines), rest) if line.requests or line.spend_usd > LEAST_USD]


def _dearest_first(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: (-line.spend_usd, line.name))
