"""Prometheus metrics, read from the database at each scrape so that every web process gives the same figures."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import get_args

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from feedback.leases import oldest_due
from feedback.models import Alert, AlertKind, Delivery, Job, Severity
from feedback.reporting.task_status import TaskStatus, task_statuses
from feedback.rollups.buckets import DAY
from feedback.rollups.read import Totals, read_runs
from feedback.rollups.usage import LATENCY_BOUNDS_MS, Usage
from routing import clock
from routing.engine.state import Status
from routing.models import LanguageModel, Task

Labels = tuple[str, ...]

OF_THE_WINDOW: dict[str, tuple[str, Callable[[TaskStatus], float | None]]] = {
    "satisfaction": ("Estimated share of satisfying answers in the SLA window.", lambda s: s.assessment.estimate),
    "satisfaction_low": ("Lower end of its 95% interval.", lambda s: s.assessment.low),
    "satisfaction_high": ("Upper end of its 95% interval.", lambda s: s.assessment.high),
    "target": ("Satisfaction target. With a largest drop, the level that it gives now.", lambda s: s.target),
    "max_drop": ("Largest drop under the safe model's satisfaction.", lambda s: s.task.max_drop),
    "target_in_force": ("Mean target of the SLA window's decisions.", lambda s: s.target_in_force),
    "backlog": ("Satisfied answers owed in the SLA window.", lambda s: s.assessment.backlog),
    "exploration_rate": (
        "Share of requests explored now.",
        lambda s: s.steering.exploration_rate if s.steering else None,
    ),
    "monthly_budget_usd": ("Monthly budget.", lambda s: s.task.monthly_budget_usd),
}
# A late outcome or a withdrawn rating lowers these sums, which Prometheus would take for a counter's reset.
OF_EACH_MODEL = {
    "spend_usd": ("Model spend to date.", "cost_usd"),
    "answers": ("Answers to date.", "answered"),
    "failed_calls": ("Failed calls to date, also where a fallback answered.", "errors"),
}
OF_EACH_TASK = {
    "judge_spend_usd": ("Spend to date on verdicts, for audits and trials.", "judge_cost_usd"),
    "trial_spend_usd": ("Spend to date on the trials' replies.", "trial_cost_usd"),
    "evaluation_spend_usd": ("Spend to date on evaluations.", "evaluation_cost_usd"),
}
FEEDBACK = {"praise": "praise", "complaint": "complaints", "audit": "audits_answered"}


class Metrics:
    """A collector for the tasks with these ids, or with none, for all."""

    def __init__(self, task_ids: Collection[int] = ()) -> None:
        self._task_ids = task_ids

    def collect(self) -> Iterator[Metric]:
        tasks = Task.objects.filter(retired=False)
        live = list(tasks.filter(pk__in=self._task_ids) if self._task_ids else tasks)
        days = read_runs(live, [(DAY, 0, int(clock.now().timestamp()) + DAY)], to_date=True)
        lifetime = {task.slug: days[task.pk] for task in live}
        yield from _by_status(task_statuses(live))
        yield from _by_task(lifetime)
        yield from _by_model(lifetime)
        yield from _alerts(self._task_ids, list(lifetime))
        yield from _jobs()


def _gauge(name: str, meaning: str, labels: Labels, values: Mapping[Labels, float | None]) -> Metric:
    """A figure that is not known is left out, never given as 0."""
    family = GaugeMetricFamily(f"slar_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            family.add_metric(key, round(value, 12))
    return family


def _by_status(tasks: Sequence[TaskStatus]) -> Iterator[Metric]:
    for name, (meaning, read) in OF_THE_WINDOW.items():
        yield _gauge(name, meaning, ("task",), {(each.task.slug,): read(each) for each in tasks})
    statuses: dict[Labels, float | None] = {
        (each.task.slug, status): each.status == status for each in tasks for status in get_args(Status)
    }
    yield _gauge("status", "1 for the task's status.", ("task", "status"), statuses)


def _by_task(lifetime: Mapping[str, Totals]) -> Iterator[Metric]:
    requests = CounterMetricFamily("slar_requests", "Requests decided.", labels=("task", "group"))
    for slug, totals in lifetime.items():
        requests.add_metric((slug, "routed"), totals.sla.usage.sum("requests"))
        requests.add_metric((slug, "control"), totals.control.usage.sum("requests"))
    yield requests
    feedback: dict[Labels, float | None] = {
        (slug, kind): totals.usage.sum(column) for slug, totals in lifetime.items() for kind, column in FEEDBACK.items()
    }
    yield _gauge("feedback", "Ratings and answered audits to date.", ("task", "kind"), feedback)
    for name, (meaning, column) in OF_EACH_TASK.items():
        yield _gauge(name, meaning, ("task",), {(slug,): each.usage.sum(column) for slug, each in lifetime.items()})


def _by_model(lifetime: Mapping[str, Totals]) -> Iterator[Metric]:
    names = dict(LanguageModel.objects.values_list("pk", "name"))
    usages: dict[Labels, Usage] = {
        (slug, names[model_id]): totals.where(totals.slice == model_id).usage
        for slug, totals in lifetime.items()
        for model_id in np.unique(totals.slice).tolist()
    }
    for name, (meaning, column) in OF_EACH_MODEL.items():
        yield _gauge(name, meaning, ("task", "model"), {key: usage.sum(column) for key, usage in usages.items()})
    latency = HistogramMetricFamily("slar_latency_seconds", "Time that answers took.", labels=("task", "model"))
    for key, usage in usages.items():
        buckets = [(str(bound / 1000), usage.sum(f"within_{bound}_ms")) for bound in LATENCY_BOUNDS_MS]
        latency.add_metric(key, [*buckets, ("+Inf", usage.sum("timed"))], round(usage.sum("latency_ms") / 1000, 6))
    yield latency


def _alerts(task_ids: Collection[int], slugs: Iterable[str]) -> Iterator[Metric]:
    shown = Alert.objects.concerning(task_ids)
    found = list(shown.open().values_list("task__slug", "severity", "kind"))
    counts = Counter[Labels]({(slug, severity): 0 for slug in ("", *slugs) for severity in Severity.values})
    counts.update((slug or "", severity) for slug, severity, _ in found)
    yield _gauge("open_alerts", "Open alerts. No task: of the installation.", ("task", "severity"), counts)
    kinds = Counter[Labels]({(kind,): 0 for kind in AlertKind.values})
    kinds.update((kind,) for *_, kind in found)
    yield _gauge("open_alerts_by_kind", "Open alerts of each kind.", ("kind",), kinds)
    failing = Delivery.objects.failing().filter(alert__in=shown).count()
    yield _gauge("failing_deliveries", "Messages that failed and will be tried again.", (), {(): failing})


def _jobs() -> Iterator[Metric]:
    now, jobs = clock.now(), list(Job.objects.all())
    # "job" is a label that Prometheus sets itself.
    lags: dict[Labels, float | None] = {
        (job.name,): (now - job.succeeded_at).total_seconds() for job in jobs if job.succeeded_at
    }
    yield _gauge("job_lag_seconds", "Time since the job last succeeded.", ("name",), lags)
    durations: dict[Labels, float | None] = {(job.name,): job.duration_s for job in jobs}
    yield _gauge("job_duration_seconds", "Time that the job's last run took.", ("name",), durations)
    waiting = (now - (oldest_due(now) or now)).total_seconds()
    yield _gauge("settling_lag_seconds", "Age of the oldest request or feedback not yet counted.", (), {(): waiting})
