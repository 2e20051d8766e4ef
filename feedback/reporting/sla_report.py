"""The SLA report: what was promised in a period, what the evidence says, and what is left out of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, Sum

from feedback.models import Exclusion
from feedback.reporting.config_changes import Promise, promises_of
from feedback.reporting.savings import Saving, safe_models_of, saving_of
from feedback.reporting.task_status import level_of
from feedback.rollups.read import totals_of
from routing.engine.assessment import Assessment, status_of
from routing.models import Task, Unlogged


@dataclass(frozen=True)
class Report:
    task: Task
    targets: list[Promise]
    assessment: Assessment  # Of the share that the router decided.
    control: Assessment
    requests: int
    failed: int
    model_usd: float
    judge_usd: float
    trial_usd: float
    unreported: int  # Requests without an outcome, which count at their expected cost.
    saving: Saving | None
    exclusions: list[Exclusion]
    excluded: int
    capped: int
    unlogged: int  # In outages that touch the period.

    @property
    def status(self) -> str:
        return status_of(self.assessment, self.assessment.target or level_of(self.task))

    @property
    def spend_usd(self) -> float:
        return self.model_usd + self.judge_usd + self.trial_usd

    @property
    def availability(self) -> float | None:
        return 1 - self.failed / self.requests if self.requests else None


def reports_for(tasks: Sequence[Task], start: datetime, end: datetime) -> list[Report]:
    by_task, safe_models = totals_of(tasks, start, end), safe_models_of(tasks, start, end)
    overlapping = (Q(start=None) | Q(start__lt=end)) & (Q(end=None) | Q(end__gt=start))
    exclusions = list(Exclusion.objects.filter(overlapping, lifted=False).select_related("key"))
    outages = Unlogged.objects.filter(first_at__lt=end, last_at__gte=start)
    unlogged = dict(outages.values("task").annotate(total=Sum("requests")).values_list("task", "total"))
    reports = []
    for task in tasks:
        totals, usage = by_task[task.pk], by_task[task.pk].usage
        reports.append(
            Report(
                task=task,
                targets=promises_of(task, start, end),
                assessment=totals.sla.assess(),
                control=totals.control.assess(),
                model_usd=usage.sum("cost_usd"),
                judge_usd=usage.sum("judge_cost_usd"),
                trial_usd=usage.sum("trial_cost_usd"),
                unreported=round(usage.sum("requests") - usage.sum("cost_reported")),
                saving=saving_of(totals, safe_models[task.pk]),
                exclusions=[each for each in exclusions if each.task_id in (None, task.pk)],
                unlogged=unlogged.get(task.pk, 0),
                **{name: round(usage.sum(name)) for name in ("requests", "failed", "excluded", "capped")},
            )
        )
    return reports
