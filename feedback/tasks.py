"""The Celery entry points. Their schedule is in slarconsole/celery.py."""

from functools import partial

from celery import shared_task

from feedback import learning
from feedback.jobs import run_job
from feedback.settling import settle as settling

BUDGET_S = 5  # A run ends well inside its lease; the next one follows within a second.


@shared_task(name=settling.JOB)
def settle() -> None:
    if run_job(settling.JOB, partial(settling.settle, budget_s=BUDGET_S)):
        learn.apply_async(expires=BUDGET_S)


@shared_task(name=learning.JOB)
def learn() -> None:
    run_job(learning.JOB, partial(learning.learn, budget_s=BUDGET_S))
