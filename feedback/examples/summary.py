"""What a task's examples show of each model, and what each target would cost."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from django.db.models.functions import Coalesce
lazy from scipy.special import betaincinv

from feedback.learning.planner import TaskPlan, plan_for
from feedback.models import Example
from routing.engine.assessment import Z_95
from routing.engine.costs import PriceTable
from routing.engine.planner import Point
from routing.engine_inputs import pool_of
from routing.formatting import percent
from routing.models import LanguageModel, Task

TARGET_STEP = 5  # In points.
SHOWN_SHARE = 0.005


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. One value gives none."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ModelResult:
    model: LanguageModel
    examples: int = 0
    model_labelled: int = 0
    score: Estimate | None = None
    cost: Estimate | None = None  # USD per request, at today's prices.


@dataclass(frozen=True)
class TargetResult:
    point: Point
    is_current: bool
    saving: float | None  # Against the safe model alone.
    mix: str  # Each model's share of the traffic.


@dataclass(frozen=True)
class Summary:
    models: list[ModelResult]
    plan: TaskPlan | None
    targets: list[TargetResult]

    @property
    def examples(self) -> int:
        return sum(result.examples for result in self.models)

    @property
    def notes(self) -> list[str]:
        labelled = sum(result.model_labelled for result in self.models)
        uneven = len({result.examples for result in self.models} - {0}) > 1
        said = {
            f"{labelled:,} of the {self.examples:,} scores are model-labelled: the task's judge gave them.": labelled,
            "The models did not all answer the same prompts, so compare their scores with care.": uneven,
            "These figures are for prompts like the file's. Live traffic may be easier or harder.": True,
            "The task's target is above what this pool is estimated to reach.": self.plan
            and self.plan.today.target > self.plan.reachable,
        }
        return [note for note, applies in said.items() if applies]


def summary_of(task: Task) -> Summary:
    models = [_result(task, model) for model in sorted(pool_of(task), key=lambda model: model.prices.list_price)]
    plan = plan_for(task) if any(result.examples for result in models) else None
    return Summary(models, plan, _targets(plan) if plan else [])


def _result(task: Task, model: LanguageModel) -> ModelResult:
    examples = Example.objects.filter(task=task, model=model, model_revision=model.revision)
    sent = Coalesce("billed_tokens", "input_tokens")
    rows = examples.values_list("score", "model_labelled", sent, "output_tokens", "cached_tokens", "cache_write_tokens")
    if not rows:
        return ModelResult(model)
    scores, labelled, *tokens = np.array(list(rows), dtype=np.float64).T
    costs, count = PriceTable([model.prices]).usd(*tokens), len(scores)
    mean = float(costs.mean())
    cost = Estimate(mean, None, None)
    if count > 1:
        reach = Z_95 * float(costs.std(ddof=1)) / sqrt(count)
        cost = Estimate(mean, max(mean - reach, 0), mean + reach)
    return ModelResult(model, count, int(labelled.sum()), _share(float(scores.sum()), count), cost)


def _share(satisfied: float, count: int) -> Estimate:
    """Jeffreys' interval, which takes scores between 0 and 1 too, and stays wide for a few that all agree."""
    mean = satisfied / count
    low, high = betaincinv(satisfied + 0.5, count - satisfied + 0.5, [0.025, 0.975]).tolist()
    return Estimate(mean, min(low, mean), max(high, mean))


def _targets(plan: TaskPlan) -> list[TargetResult]:
    """Round targets, today's, and the highest."""
    notable = (plan.today, *plan.points[-1:])
    return [
        TargetResult(
            point,
            is_current=point == plan.today,
            saving=1 - point.cost / plan.safe.cost if plan.safe.cost else None,
            mix=", ".join(
                f"{model} {percent(share, 0)}"
                for model, share in zip(plan.pool, point.shares, strict=True)
                if share >= SHOWN_SHARE
            ),
        )
        for point in plan.points
        if round(point.target * 100) % TARGET_STEP == 0 or point in notable
    ]
