"""The target planner's figures for a stored task."""

from collections.abc import Iterable
from dataclasses import dataclass

from feedback.learning.training_log import DecisionLog
from feedback.models import Progress
from feedback.rollups.read import window_totals
from routing import clock
from routing.engine.inputs import Terms
from routing.engine.learner import Learner
from routing.engine.planner import Plan, Prospect, plan
from routing.engine_inputs import pool_of, state_of, terms_of
from routing.models import LanguageModel, Snapshot, Task


@dataclass(frozen=True)
class TaskPlan(Plan):
    pool: tuple[LanguageModel, ...]  # In the order of `models`, and of each point's `shares`.
    pinned: Prospect | None  # What the task gets today instead of `today`, while a pin is in force.
    terms: Terms
    learner: Learner

    @property
    def cost_today(self) -> float:
        return (self.pinned or self.today).cost

    @property
    def prospects(self) -> list[tuple[LanguageModel, Prospect]]:
        return list(zip(self.pool, self.models, strict=True))


def plan_for(task: Task, models: Iterable[LanguageModel] | None = None) -> TaskPlan | None:
    """For its own pool, or for `models`. None while it has too few audits and examples, or no readable snapshot."""
    pool = pool_of(task) if models is None else tuple(model for model in models if model.available)
    snapshot = Snapshot.objects.filter(task=task).first()
    if not (pool and snapshot):
        return None
    try:
        state = state_of(snapshot)
    except ValueError:  # Corrupt, or replaced this very moment. The learning job publishes another.
        return None
    progress = Progress.objects.filter(task=task).first() or Progress(task_id=task.pk)
    window, log = window_totals([task], clock.now())[task.pk], DecisionLog(task, progress, pool)
    terms = terms_of(task, pool)
    planned = plan(state, terms, log, window.sla.assess(), window.control.assess().audits)
    if planned is None:
        return None
    by_model: dict[int | None, Prospect] = dict(zip((model.pk for model in pool), planned.models, strict=True))
    return TaskPlan(
        **vars(planned), pool=pool, pinned=by_model.get(task.pinned_model_id), terms=terms, learner=state.learner
    )
