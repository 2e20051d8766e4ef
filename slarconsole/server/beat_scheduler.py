"""Beat looks in the database for jobs that are due, and sends a message for each. An idle task costs it nothing."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from math import inf
from typing import Any, NamedTuple

from celery.beat import Scheduler

from feedback import leases
from feedback.alerts.delivery import sender
from feedback.examples import uploads
from feedback.models.job import Lease
from feedback.upkeep import exclusions, heartbeat, retention
from routing import clock
from routing.log.database_threads import StoreUnavailable, on_live_connection
from routing.models.unsettled import NO_TASK
from slarconsole.celery import EVERY_S

logger = logging.getLogger(__name__)

TICK_S = 0.5
RESEND_AFTER_S = 10  # A message whose job has not begun by then may be lost.
MAX_WAITING = 200

# The installation's own jobs, and whether each has work.
HAS_WORK: dict[str, Callable[[], bool]] = {
    sender.JOB: sender.has_work,
    uploads.JOB: uploads.has_work,
    exclusions.JOB: exclusions.has_work,
    retention.JOB: lambda: True,
    heartbeat.JOB: lambda: True,
}

Key = tuple[str, int]  # A job's name and task.


class Sent(NamedTuple):
    at: float
    last_start: datetime | None  # Once the job has a later one, the message has arrived.


class Schedule:
    def __init__(self) -> None:
        self._sent: dict[Key, Sent] = {}
        self._asked_at: dict[str, float] = {}

    def take_due(self) -> list[Key]:
        """The jobs to send now: those that are due, are not running, and have no message on its way."""
        clock.follow_database()
        now, at = clock.now(), time.monotonic() + TICK_S / 10  # A tick may come a moment early.
        wanted = {(leases.SETTLE, task_id) for task_id in leases.unsettled_tasks(now)}
        for name, task_id in leases.due(now).values_list("name", "task_id"):
            wanted.add((name, NO_TASK if name == leases.WATCH else task_id))
        for name, has_work in HAS_WORK.items():
            if at - self._asked_at.get(name, -inf) >= EVERY_S[name]:
                self._asked_at[name] = time.monotonic()
                wanted.update([(name, NO_TASK)] * has_work())
        self._sent = {key: sent for key, sent in self._sent.items() if at - sent.at < RESEND_AFTER_S}
        rows = Lease.objects.filter(task_id__in={task_id for _, task_id in wanted}) if wanted else ()
        known, taken = {(lease.name, lease.task_id): lease for lease in rows}, []
        for key in sorted(wanted, key=lambda key: list(EVERY_S).index(key[0])):
            lease, sent = known.get(key, Lease()), self._sent.get(key)
            running = lease.leased_until and lease.leased_until >= now
            if not running and not (sent and (sent.last_start == lease.started_at or at - sent.at < EVERY_S[key[0]])):
                self._sent[key] = Sent(time.monotonic(), lease.started_at)
                taken.append(key)
        return taken


class DueScheduler(Scheduler):
    def setup_schedule(self) -> None:
        self._jobs = Schedule()

    def tick(self, *args: Any, **kwargs: Any) -> float:
        began = time.monotonic()
        try:
            self._send(on_live_connection(self._jobs.take_due))
        except StoreUnavailable as error:
            logger.error("Jobs wait for the database: %s", error.__cause__)
        except Exception as error:  # Each transport has errors of its own, and beat must outlive them all.
            logger.error("Jobs cannot be sent: %s", error)
        return max(began + TICK_S - time.monotonic(), TICK_S / 10)

    def _send(self, jobs: list[Key]) -> None:
        """Nothing while no worker is listening.

        Messages could be given an expiry instead, but a worker whose clock runs ahead would then discard them all.
        """
        if not jobs:
            return
        app: Any = self.app
        with app.producer_or_acquire() as producer:
            if producer.channel.queue_declare(app.conf.task_default_queue).message_count < MAX_WAITING:
                for name, task_id in jobs:
                    app.send_task(name, [task_id], producer=producer, ignore_result=True)
