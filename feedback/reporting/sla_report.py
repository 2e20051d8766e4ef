"""The SLA report: what was promised in a period, what the evidence says, what it cost, and what is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, Sum

from feedback.models import Exclusion, Settlement
from feedback.reporting import bill
from feedback.reporting.config_changes import Promise, promises_of
from feedback.reporting.savings import Saving, safe_models_of, saving_of
from feedback.reporting.task_status import level_of, status_with, steering_of
from feedback.rollups.buckets import countable, decisions_kept_from
from feedback.rollups.read import Totals, totals_of, window_start
from routing import clock
from routing.engine.assessment import Assessment
from routing.engine.state import Steering
from routing.models import Task, Unlogged


@dataclass(frozen=True)
class Report:
    task: Task
    start: datetime
    end: datetime
    totals: Totals
    steering: Steering | None
    targets: list[Promise]
    assessment: Assessment  # Of the share that the router decided.
    control: Assessment
    requests: int
    failed: int
    model_usd: float
    judge_usd: float
    trial_usd: float
    evaluation_usd: float
    unreported: int  # Requests without an outcome, which count at their expected cost.
    saving: Saving | None
    exclusions: list[Exclusion]
    excluded: int
    capped: int  # And not excluded.
    unlogged: int  # In outages that touch the period.

    @property
    def status(self) -> str:
        """That the target is out of reach is known of the SLA window. An earlier period shares it if it fell short."""
        target, now = self.assessment.target or level_of(self.task), clock.now()
        own = status_with(self.assessment, target, None)
        recent = self.end > window_start(self.task.window_days, now)
        fell_short = recent and own != "holding" and self.steering and (self.steering.reachable or 0) < target
        return status_with(self.assessment, target, self.steering) if self.end > now or fell_short else own

    @property
    def spend_usd(self) -> float:
        return self.totals.usage.spend_usd

    @property
    def availability(self) -> float | None:
        return 1 - self.failed / self.requests if self.requests else None

    @cached_property
    def models(self) -> list[bill.Line]:
        return bill.by_model([self.totals])

    @cached_property
    def tags(self) -> list[bill.Line]:
        return bill.by_tag(self.task, self.totals, self.start, self.end) if self.task.report_tag else []


def reports_for(tasks: Sequence[Task], start: datetime, end: datetime) -> list[Report]:
    start, end = countable(start, end, clock.now())
    by_task, safe_models, steering = totals_of(tasks, start, end), safe_models_of(tasks, start, end), steering_of(tasks)
    overlapping = (Q(start=None) | Q(start__lt=end)) & (Q(end=None) | Q(end__gt=start))
    exclusions = list(Exclusion.objects.filter(overlapping, lifted=False).select_related("key"))
    outages = Unlogged.objects.filter(first_at__lt=end, last_at__gte=start)
    unlogged = dict(outages.values("task").annotate(total=Sum("requests")).values_list("task", "total"))
    reports = []
    for task in tasks:
        totals, usage = by_task[task.pk], by_task[task.pk].usage
        counts = {name: round(usage.sum(name)) for name in ("requests", "failed", "excluded")}
        reports.append(
            Report(
                task=task,
                start=start,
                end=end,
                totals=totals,
                steering=steering.get(task.pk),
                targets=promises_of(task, start, end),
                assessment=totals.sla.assess(),
                control=totals.control.assess(),
                model_usd=usage.sum("cost_usd"),
                judge_usd=usage.sum("judge_cost_usd"),
                trial_usd=usage.sum("trial_cost_usd"),
                evaluation_usd=usage.sum("evaluation_cost_usd"),
                unreported=round(usage.sum("requests") - usage.sum("cost_reported")),
                saving=saving_of(totals, safe_models[task.pk]),
                exclusions=[each for each in exclusions if counts["excluded"] and _touches(each, task, start, end)],
                capped=round(usage.sum("capped") - usage.sum("capped_and_excluded")),
                unlogged=unlogged.get(task.pk, 0),
                **counts,
            )
        )
    return reports


def _touches(exclusion: Exclusion, task: Task, start: datetime, end: datetime) -> bool:
    """Where the decisions have expired it may have, but a user's id is shown only under a task that is known to fit."""
    if exclusion.task_id not in (None, task.pk):
        return False
    if start < decisions_kept_from(clock.now()) and (exclusion.task_id or not exclusion.user):
        return True
    excluded = Settlement.objects.filter(task=task, excluded=True, created_at__gte=start, created_at__lt=end)
    return excluded.filter(Exists(exclusion.decisions().filter(pk=OuterRef("pk")))).exists()
