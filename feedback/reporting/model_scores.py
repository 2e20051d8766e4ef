"""What each model of a pool has shown: in trials, in imported examples and in audits of its own answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Q, Sum

from feedback.models import Example, Trial
from feedback.rollups.read import Totals, window_start
from routing import clock
from routing.engine.assessment import Z_95, Assessment, wilson
from routing.models import LanguageModel, Task


@dataclass(frozen=True)
class Score:
    count: int
    mean: float

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%.

        >>> [round(end, 2) for end in Score(20, 1.0).interval]
        [0.84, 1.0]
        """
        return wilson(self.mean, Z_95**2 / self.count, self.mean * (1 - self.mean))


@dataclass(frozen=True)
class ModelScores:
    model: LanguageModel
    trials: Score | None  # The judge's verdicts.
    examples: Score | None
    audits: Assessment  # Of its answers in both groups.

    @property
    def verdicts(self) -> int:
        return sum(score.count for score in (self.trials, self.examples) if score) + self.audits.audits


def scores_of(task: Task, pool: Sequence[LanguageModel], window: Totals) -> list[ModelScores]:
    """Over the SLA window, and all examples. Trials and examples of an earlier upstream model are left out."""
    trials = Trial.objects.filter(
        task=task,
        called_at__gte=window_start(task.window_days, clock.now()),
        judge_revision__gte=task.first_counted_revision,
        satisfied__isnull=False,
        was_draft=False,  # Those were replaced for looking bad, so they are no fair sample.
    )
    tried, imported = (
        {
            (model_id, revision): Score(count, total / count)
            for model_id, revision, count, total in rows.values_list("model", "model_revision").annotate(
                count=Count("pk"), total=summed
            )
        }
        for rows, summed in (
            (trials, Count("pk", filter=Q(satisfied=True))),
            (Example.objects.filter(task=task), Sum("score")),
        )
    )
    return [
        ModelScores(
            model,
            tried.get((model.pk, model.revision)),
            imported.get((model.pk, model.revision)),
            window.where(window.slice == model.pk).assess(),
        )
        for model in pool
    ]
