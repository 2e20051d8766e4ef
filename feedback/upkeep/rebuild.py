"""Makes a task's rollups and predictor again from its decisions, outcomes and feedback, while it keeps serving."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

from django.db import transaction

from feedback.learning.job import learn, retrain
from feedback.leases import current_turn, run_job, take_turn
from feedback.models import Rollup, Settlement
from feedback.rollups.buckets import DAY, decisions_kept_from, floor_to
from feedback.settling import settle as settling
from feedback.settling.facts import facts_of
from feedback.settling.marking import id_pages, mark_for_settling
from feedback.settling.restating import Restatement
from feedback.settling.rolling_up import Deltas, as_rollups, deltas_of
from routing import clock
from routing.ids import first_id_at
from routing.log import bulk
from routing.models import Task

MAX_LEASE_S = 3600


def rebuild(task: Task) -> None:
    """Days whose decisions have passed retention keep the rollups that they have."""
    day = _first_day(task)
    while day and day <= clock.now():
        lease_s = 15
        # Settling waits on the lease. If a day outlasts it and is overtaken, the next try asks for longer.
        while not (done := run_job(settling.JOB, partial(_replace_day, task, day), lease_s=lease_s)):
            lease_s = lease_s if done is None else min(4 * lease_s, MAX_LEASE_S)
            time.sleep(0.1)
        day += timedelta(days=1)
    mark_for_settling(task.decisions.all())
    settling.settle()
    retrain([task])
    learn()


def _first_day(task: Task) -> datetime | None:
    settled = Settlement.objects.filter(task=task, created_at__gte=decisions_kept_from(clock.now()))
    first = settled.order_by("created_at").values_list("created_at", flat=True).first()
    return first and datetime.fromtimestamp(floor_to(first.timestamp(), DAY), UTC)


def _replace_day(task: Task, day: datetime) -> bool:
    turn, end, sums = current_turn(settling.JOB), day + timedelta(days=1), Deltas()
    settled = Settlement.objects.filter(task=task, pk__gte=first_id_at(day), pk__lt=first_id_at(end))
    for page in id_pages(settled, settling.BATCH):
        settlements = {settlement.pk: settlement for settlement in Settlement.objects.filter(pk__in=page)}
        changes = [Restatement(facts, None, settlements[facts.id]) for facts in facts_of(page)]
        for key, values in deltas_of(changes, clock.now()).items():
            sums[key] = sums.get(key, 0) + values
    with transaction.atomic():
        if not take_turn(settling.JOB, turn):
            return False
        Rollup.objects.filter(task=task, start__gte=day.timestamp(), start__lt=end.timestamp()).delete()
        bulk.insert(as_rollups(sums))
    return True
