"""Where a task stands on its way to saving: what each model has shown, and about when routing will begin to pay."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from feedback.learning.planner import plan_for
from feedback.models import Settlement
from feedback.reporting.model_scores import ModelScores, scores_of
from feedback.reporting.task_status import TaskStatus
from feedback.rollups.read import window_start
from routing import clock
from routing.engine.assessment import MIN_AUDITS
from routing.engine.learner import KNOWN_BY
from routing.engine.trials import FIRST_LABELS
from routing.engine_inputs import pool_of
from routing.formatting import count, duration, percent, usd
from slarconsole.console.obstacles import Obstacle, nothing_can_be_tried, obstacles_of

LATEST_REQUESTS = 200
MOVED_SHARE = 0.2  # Less than this may be no more than the share by which models earn their traffic.
LEAST_SHARE = 0.005


class Served(NamedTuple):
    created_at: datetime
    model_id: int
    routed: bool


EVIDENCE = "trials, evaluations and the judge"


@dataclass(frozen=True)
class ModelRow:
    scores: ModelScores
    is_safe: bool
    on_trial: bool
    allowance: float


@dataclass(frozen=True)
class Standing:
    task_status: TaskStatus

    @cached_property
    def rows(self) -> list[ModelRow]:
        """Cheapest first."""
        task, steering = self.task_status.task, self.task_status.steering
        pool = sorted(pool_of(task), key=lambda model: model.prices.list_price)
        tried = steering.trials if steering and self._is_tried else {}
        earned = steering.allowance if steering else {}
        return [
            ModelRow(
                scores,
                is_safe=scores.model.pk == task.safe_model_id,
                on_trial=scores.model.engine_key in tried,
                allowance=1 if earned is None else earned.get(scores.model.engine_key, 0),
            )
            for scores in scores_of(task, pool, self.task_status.window)
        ]

    @cached_property
    def _is_tried(self) -> bool:
        return self.task_status.task.runs_trials and not nothing_can_be_tried(self.task_status)

    @cached_property
    def obstacles(self) -> list[Obstacle]:
        return obstacles_of(self.task_status, wants_trials=bool(self._unproven) and not self.has_begun)

    @property
    def has_begun(self) -> bool:
        task = self.task_status.task
        return bool(task.rollout) and not task.pin_in_force and self._moved >= MOVED_SHARE

    @property
    def leads_the_page(self) -> bool:
        return not (self.has_begun or self._went_back)

    @property
    def _went_back(self) -> bool:
        """It has saved, and now routes to its safe model, as it may after a divergence."""
        task, saving = self.task_status.task, self.task_status.saving
        if self.has_begun or not task.rollout or task.pin_in_force or any(each.blocks for each in self.obstacles):
            return False
        return bool(saving and (saving.share or 0) >= MOVED_SHARE)

    @cached_property
    def headline(self) -> str:
        task = self.task_status.task
        if task.pin_in_force:
            return f"All traffic goes to {task.pinned_model}, so the router saves nothing of its own."
        if not task.rollout:
            return self._forecast()
        if self.has_begun:
            return self._saving()
        if self._went_back:
            return (
                f"The task has saved, but most of its latest requests went back to {task.safe_model}. "
                "Cheaper models get them again as far as the target allows."
            )
        if not self._cheaper:
            return f"No model of the pool is cheaper than {task.safe_model}, so there is little to save."
        waiting = f"Most requests go to {task.safe_model} until a cheaper model has earned them."
        if any(obstacle.blocks for obstacle in self.obstacles):
            return f"{waiting} There is no date for that yet."
        return f"{waiting} {self._wait()}"

    @cached_property
    def _latest(self) -> list[Served]:
        """Newest first."""
        task = self.task_status.task
        settled = Settlement.objects.filter(task=task, created_at__gte=window_start(task.window_days, clock.now()))
        model = "decision__model_id" if task.cascade else "model_id"  # A draft counts, whoever answered in the end.
        found = settled.order_by("-created_at").values_list("created_at", model, "decision__routed")
        return [Served(*row) for row in found[:LATEST_REQUESTS]]

    @cached_property
    def _moved(self) -> float:
        """The share of the latest routed requests that left the safe model."""
        moved = [each.model_id != self.task_status.task.safe_model_id for each in self._latest if each.routed]
        return sum(moved) / max(len(moved), 1)

    @property
    def _cheaper(self) -> list[ModelRow]:
        limit = self.task_status.task.safe_model.prices.list_price
        return [row for row in self.rows if row.scores.model.prices.list_price < limit]

    @property
    def _unproven(self) -> list[ModelRow]:
        return [row for row in self._cheaper if row.scores.verdicts < self._verdicts_needed]

    @property
    def _verdicts_needed(self) -> int:
        return FIRST_LABELS if self._is_tried else KNOWN_BY

    def _saving(self) -> str:
        task, saving = self.task_status.task, self.task_status.saving
        went = f"went {'first ' * task.cascade}to models other than {task.safe_model}"
        moved = f"{percent(self._moved, 0)} of the latest routed requests {went}."
        if saving and saving.usd > 0:
            return f"Saving has begun: {moved}"
        paid = usd(self.task_status.window.usage.evidence_usd)
        return f"{moved} Nothing is saved yet over the SLA window, in which {EVIDENCE} have cost {paid}."

    def _wait(self) -> str:
        """From every request giving a verdict, to verdicts coming no faster than the task is sure to draw them."""
        task = self.task_status.task
        if not (unproven := self._unproven):
            return "None has shown so far that it can keep the target on many requests."
        row = max(unproven, key=lambda row: (row.on_trial, row.allowance, row.scores.verdicts))
        missing = self._verdicts_needed - row.scores.verdicts
        rate = task.audit_rate if self._is_tried else max(row.allowance, LEAST_SHARE) * task.rollout
        soonest, latest = missing, float(f"{missing / rate:.2g}")
        span = f"{count(soonest)} to {count(latest)}" if latest > 1.1 * soonest else f"about {count(soonest)}"
        text = (
            f"The nearest, {row.scores.model}, needs about {missing} more verdict{'s' * (missing != 1)}. If it does "
            f"well and audits are answered promptly, saving begins in {span} requests"
        )
        if len(self._latest) < MIN_AUDITS:
            return f"{text}."
        each_s = (clock.now() - self._latest[-1].created_at).total_seconds() / len(self._latest)
        return f"{text}: at most {duration(max(latest * each_s, 1))} at this traffic."

    def _forecast(self) -> str:
        task = self.task_status.task
        known = any(row.scores.verdicts >= MIN_AUDITS for row in self.rows if not row.is_safe)
        if not known or not (plan := plan_for(task)) or plan.safe.cost <= 0:
            return (
                f"Every user gets {task.safe_model}. What routing would save shows here once another model has "
                f"{MIN_AUDITS} verdicts, from trials or examples."
            )
        saved, least, most = (1 - cost / plan.safe.cost for cost in (plan.today.cost, plan.today.high, plan.today.low))
        text = (
            f"Every user gets {task.safe_model}. Routing would {'save' if saved >= 0 else 'add'} about "
            f"{percent(abs(saved), 0)} of its cost (95% interval of the saving: {percent(least, 0)} to "
            f"{percent(most, 0)}), at {usd(1000 * plan.today.cost)} per 1,000 requests in place of "
            f"{usd(1000 * plan.safe.cost)}. That is before {EVIDENCE}, which have cost "
            f"{usd(self.task_status.window.usage.evidence_usd)} in the SLA window."
        )
        if plan.today.target > plan.reachable:
            return f"{text} It would miss the target: this pool reaches about {percent(plan.reachable, 0)}."
        return f"{text} Raise the rollout to start."
