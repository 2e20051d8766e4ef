"""The Celery entry points. Beat sends those that are due, each with the id of its task, or NO_TASK."""

import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from datetime import datetime, timedelta
from functools import partial

from celery import current_task, shared_task
from celery.signals import worker_ready, worker_shutdown, worker_shutting_down

from feedback import leases
from feedback.alerts import job as watching
from feedback.alerts.delivery import sender
from feedback.examples import uploads
from feedback.judge import call_loop
from feedback.judge.job import judge_task
from feedback.learning.job import learn_task
from feedback.leases import LEASE, Run, Work
from feedback.settling.settle import settle_task
from feedback.trials.job import try_task
from feedback.trials.queue import discard_dead
from feedback.upkeep import exclusions, heartbeat, report_tags, retention
from routing import clock
from routing.log.database_threads import on_live_connection
from routing.models.unsettled import NO_TASK

logger = logging.getLogger(__name__)

SETTLING_BUDGET_S = 1  # Then it gives its thread to the next task, and queues again.
BUDGET_S = 5

_evaluating = threading.Lock()
_shutting_down = threading.Event()


def _begin(name: str, task_id: int, lease: timedelta = LEASE) -> Run | None:
    return on_live_connection(partial(Run.begin, name, task_id, lease=lease))


def _run(name: str, task_id: int, work: Work, lease: timedelta = LEASE) -> None:
    if (run := _begin(name, task_id, lease)) and (again_at := run.do(work)) and again_at <= clock.now():
        current_task.delay(task_id)


def _start_calls(name: str, task_id: int, job: Callable[[int, float], Awaitable[datetime | None]]) -> None:
    def log_fault(ended: Future[None]) -> None:
        if error := ended.exception():
            logger.error("The job %s failed for task %s", name, task_id, exc_info=error)

    if not _shutting_down.is_set() and (run := _begin(name, task_id)):
        call_loop.start(call_loop.under_lease(run, job(task_id, BUDGET_S))).add_done_callback(log_fault)


@shared_task(name=leases.SETTLE)
def settle(task_id: int = NO_TASK) -> None:
    _run(leases.SETTLE, task_id, partial(settle_task, task_id, budget_s=SETTLING_BUDGET_S))


@shared_task(name=leases.LEARN)
def learn(task_id: int = NO_TASK) -> None:
    _run(leases.LEARN, task_id, partial(learn_task, task_id))


@shared_task(name=leases.JUDGE)
def judge(task_id: int = NO_TASK) -> None:
    _start_calls(leases.JUDGE, task_id, judge_task)


@shared_task(name=leases.TRIALS)
def run_trials(task_id: int = NO_TASK) -> None:
    _start_calls(leases.TRIALS, task_id, try_task)


@shared_task(name=leases.WATCH)
def watch(_: int = NO_TASK) -> None:
    _run(leases.WATCH, NO_TASK, watching.watch_due)


@shared_task(name=uploads.JOB)
def evaluate(_: int = NO_TASK) -> None:
    # An evaluation takes minutes, under a lease of its own, and holds only one of this worker's threads.
    if not _shutting_down.is_set() and _evaluating.acquire(blocking=False):
        try:
            on_live_connection(partial(uploads.run_next, _shutting_down))
        finally:
            _evaluating.release()


@shared_task(name=retention.JOB)
def delete_expired(_: int = NO_TASK) -> None:
    def work() -> datetime | None:
        uploads.delete_expired()
        discard_dead()
        return retention.delete_expired(budget_s=BUDGET_S)

    _run(retention.JOB, NO_TASK, work)


@shared_task(name=exclusions.JOB)
def apply_exclusions(_: int = NO_TASK) -> None:
    def work() -> None:
        exclusions.apply_exclusions()
        report_tags.recount_tags()

    _run(exclusions.JOB, NO_TASK, work, lease=timedelta(minutes=5))


@shared_task(name=sender.JOB)
def deliver(_: int = NO_TASK) -> None:
    def work() -> None:
        sender.deliver()

    _run(sender.JOB, NO_TASK, work)


@shared_task(name=heartbeat.JOB)
def beat_heart(_: int = NO_TASK) -> None:
    names = [name for name, job in current_task.app.tasks.items() if job.__module__ == __name__]
    watching.patrol(on_live_connection(partial(heartbeat.sum_up_jobs, names)))


@worker_ready.connect
def check_alert_urls(**_: object) -> None:
    sender.check_environment()


@worker_shutting_down.connect
def pause_evaluation(**_: object) -> None:
    _shutting_down.set()


@worker_shutdown.connect
def finish_paid_calls(**_: object) -> None:
    call_loop.finish()
