"""What the conditions know about one task at one moment. All of it comes from rollups and indexed look-ups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet

from feedback.alerts.finding import Subject
from feedback.models import Alert, AlertKind, Cut, Progress, Settlement
from feedback.reporting.task_status import TaskStatus, task_statuses
from feedback.rollups.buckets import FIVE_MINUTES, HOUR, MOMENT, floor_to, spans_kept
from feedback.rollups.read import Totals, read_runs, totals_of, window_start
from routing import clock
from routing.engine_inputs import pool_of
from routing.models import LanguageModel, Task


@dataclass(frozen=True)
class AlertContext:
    task_status: TaskStatus
    now: datetime
    last_hour: Totals  # Its last minutes come in the finest buckets.
    open_alerts: Mapping[Subject, Alert]

    @property
    def task(self) -> Task:
        return self.task_status.task

    @property
    def pool(self) -> tuple[LanguageModel, ...]:
        return pool_of(self.task)

    @property
    def progress(self) -> Progress:
        return getattr(self.task, "progress", None) or Progress()

    @property
    def window_start(self) -> datetime:
        return window_start(self.task.window_days, self.now)

    @property
    def settlements(self) -> QuerySet[Settlement]:
        return Settlement.objects.filter(task=self.task)

    def open_alert(self, kind: AlertKind, model: LanguageModel | None = None) -> Alert | None:
        """A condition asks less to stay open than to open, which keeps it from flapping."""
        return self.open_alerts.get((self.task.pk, model.pk if model else None, kind))

    def between(self, start: datetime, end: datetime | None = None) -> Totals:
        return totals_of([self.task], start, end)[self.task.pk]

    def after(self, moment: datetime) -> Totals:
        """Leaves out the bucket that `moment` lies in, where `between` would widen to take it in."""
        span = spans_kept(Cut.MODEL, moment.timestamp(), clock.now().timestamp())[0]
        return self.between(moment + timedelta(seconds=span))

    def time_of(self, ordinal: int) -> datetime:
        """When the task's decision with this number was made."""
        later = self.settlements.filter(ordinal__gte=ordinal).order_by("ordinal")
        return later.values_list("created_at", flat=True).first() or self.now


def first_start(totals: Totals) -> datetime:
    return datetime.fromtimestamp(int(totals.start.min()), UTC)


def alert_contexts(among: QuerySet[Task], now: datetime) -> Iterator[AlertContext]:
    tasks = list(among.filter(retired=False).select_related("progress").prefetch_related("models"))
    open_alerts = {alert.subject: alert for alert in Alert.objects.open().filter(task__in=among)}
    at = int(now.timestamp())
    fine_from = floor_to(at - FIVE_MINUTES, FIVE_MINUTES)
    runs = [(FIVE_MINUTES, at - HOUR, fine_from), (MOMENT, fine_from, at + 1)]
    last_hour = read_runs(tasks, runs, to_date=True)
    for task_status in task_statuses(tasks, now):
        yield AlertContext(task_status, now, last_hour[task_status.task.pk], open_alerts)
