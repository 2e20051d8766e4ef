"""Whether each task keeps its promise right now."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from feedback.reporting.savings import Saving, safe_models_of, saving_of
from feedback.rollups.read import Totals, window_start, window_totals
from routing import clock
from routing.engine.assessment import Assessment, status_of
from routing.engine.inputs import USUAL_LEVEL, target_at
from routing.engine.state import Steering
from routing.models import Snapshot, Task


@dataclass(frozen=True)
class TaskStatus:
    task: Task
    window: Totals
    assessment: Assessment  # Of the share that the router decides.
    steering: Steering | None  # None until the learner has published, and while its snapshot is corrupt.

    @cached_property
    def saving(self) -> Saving | None:
        since = window_start(self.task.window_days, clock.now())
        return saving_of(self.window, safe_models_of([self.task], since)[self.task.pk])

    @property
    def target(self) -> float:
        """The level that the next decision is held to."""
        return level_of(self.task, self.steering.safe_level if self.steering else USUAL_LEVEL)

    @property
    def watching(self) -> bool:
        """Nothing is routed, so the control group's audits are the evidence that there is."""
        return not self.task.rollout and self.assessment.estimate is None

    @property
    def audited_group(self) -> Totals:
        return self.window.control if self.watching else self.window.sla

    @cached_property
    def audited(self) -> Assessment:
        """What verdicts add to now. It is no claim about the SLA."""
        return self.audited_group.assess() if self.watching else self.assessment

    @property
    def target_in_force(self) -> float:
        """The window's mean: each decision is held to the target that it was made under."""
        return self.assessment.target or self.target

    @property
    def status(self) -> str:
        return status_with(self.assessment, self.target_in_force, self.steering)


def status_with(assessment: Assessment, target: float, steering: Steering | None) -> str:
    """What the evidence says, unless the learner has found the target to be out of reach."""
    status = status_of(assessment, target)
    return "unreachable" if status != "unverified" and steering and steering.status == "unreachable" else status


def level_of(task: Task, safe_level: float = USUAL_LEVEL) -> float:
    return target_at(safe_level, task.target or USUAL_LEVEL, task.max_drop)


def steering_of(tasks: Sequence[Task]) -> dict[int, Steering]:
    steering: dict[int, Steering] = {}
    for task_id, stored in Snapshot.objects.filter(task__in=tasks).values_list("task_id", "steering"):
        with suppress(ValueError):  # The learner replaces a corrupt snapshot; the evidence stands without it.
            steering[task_id] = Steering.model_validate(stored)
    return steering


def task_statuses(tasks: Sequence[Task], now: datetime | None = None) -> list[TaskStatus]:
    windows, steering = window_totals(tasks, now or clock.now()), steering_of(tasks)
    return [TaskStatus(task, windows[task.pk], windows[task.pk].sla.assess(), steering.get(task.pk)) for task in tasks]
