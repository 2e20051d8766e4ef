"""The Celery entry points. Their schedule is in slarconsole/celery.py."""

import threading
from functools import partial

from celery import shared_task
from celery.signals import worker_ready, worker_shutting_down

from feedback.alerts import job as watching
from feedback.alerts.delivery import sender
from feedback.examples import uploads
from feedback.judge import job as judging
from feedback.learning import job as learning
from feedback.leases import run_job
from feedback.settling import settle as settling
from feedback.trials import job as trials
from feedback.upkeep import exclusions, retention

BUDGET_S = 5  # A run ends well inside its lease; the next one follows within a second.

_judging, _trying, _evaluating = threading.Lock(), threading.Lock(), threading.Lock()
_shutting_down = threading.Event()


@shared_task(name=settling.JOB)
def settle() -> None:
    if run_job(settling.JOB, partial(settling.settle, budget_s=BUDGET_S)):
        learn.delay()


@shared_task(name=learning.JOB)
def learn() -> None:
    run_job(learning.JOB, partial(learning.learn, budget_s=BUDGET_S))


@shared_task(name=judging.JOB)
def judge() -> None:
    # A slow judge can outlast any lease, and must still hold only one of this worker's threads.
    if _judging.acquire(blocking=False):
        try:
            run_job(judging.JOB, partial(judging.judge, budget_s=BUDGET_S))
        finally:
            _judging.release()


@shared_task(name=trials.JOB)
def run_trials() -> None:
    if _trying.acquire(blocking=False):
        try:
            run_job(trials.JOB, partial(trials.run_trials, budget_s=BUDGET_S))
        finally:
            _trying.release()


@shared_task(name=uploads.JOB)
def evaluate() -> None:
    run_job(uploads.JOB, uploads.delete_expired)
    # An evaluation takes minutes, under a lease of its own, and holds only one of this worker's threads.
    if not _shutting_down.is_set() and _evaluating.acquire(blocking=False):
        try:
            uploads.run_next(_shutting_down)
        finally:
            _evaluating.release()


@shared_task(name=retention.JOB)
def delete_expired() -> None:
    run_job(retention.JOB, partial(retention.delete_expired, budget_s=BUDGET_S))


@shared_task(name=exclusions.JOB)
def apply_exclusions() -> None:
    run_job(exclusions.JOB, exclusions.apply_exclusions, lease_s=300)


@shared_task(name=watching.JOB)
def watch() -> None:
    run_job(watching.JOB, watching.watch)


@shared_task(name=sender.JOB)
def deliver() -> None:
    run_job(sender.JOB, sender.deliver)


@worker_ready.connect
def check_alert_urls(**_: object) -> None:
    sender.check_environment()


@worker_shutting_down.connect
def pause_evaluation(**_: object) -> None:
    _shutting_down.set()
