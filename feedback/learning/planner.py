"""The target planner's figures for a stored task."""

from dataclasses import dataclass

from feedback.learning.training_log import DecisionLog
from feedback.models import Progress
from feedback.rollups.read import window_totals
from routing import clock
from routing.engine.planner import Plan, Prospect, plan
from routing.engine_inputs import pool_of, state_of, terms_of
from routing.models import LanguageModel, Snapshot, Task


@dataclass(frozen=True)
class TaskPlan(Plan):
    pool: tuple[LanguageModel, ...]  # In the order of `models`, and of each point's `shares`.

    @property
    def prospects(self) -> list[tuple[LanguageModel, Prospect]]:
        return list(zip(self.pool, self.models, strict=True))


def plan_for(task: Task) -> TaskPlan | None:
    """None while the task has too few audits and examples, or no snapshot that can be read."""
    pool = pool_of(task)
    snapshot = Snapshot.objects.filter(task=task).first()
    if not (pool and snapshot):
        return None
    try:
        state = state_of(snapshot)
    except ValueError:  # Corrupt, or replaced this very moment. The learning job publishes another.
        return None
    progress = Progress.objects.filter(task=task).first() or Progress(task_id=task.pk)
    window, log = window_totals([task], clock.now())[task.pk], DecisionLog(task, progress, pool)
    planned = plan(state, terms_of(task, pool), log, window.sla.assess(), window.control.assess().audits)
    return None if planned is None else TaskPlan(**vars(planned), pool=pool)
