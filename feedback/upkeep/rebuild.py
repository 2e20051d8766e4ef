"""Makes a task's rollups and predictor again from its decisions, outcomes and feedback, while it keeps serving."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

from django.db import transaction

from feedback.learning.job import learn, retrain
from feedback.leases import SETTLE, Run, settling_turn, take_settling_turn
from feedback.models import Cut, Rollup, Settlement
from feedback.rollups.buckets import DAY, decisions_kept_from, floor_to
from feedback.settling.facts import facts_of
from feedback.settling.marking import id_pages
from feedback.settling.restating import Restatement
from feedback.settling.rolling_up import Deltas, as_rollups, deltas_of
from feedback.settling.settle import BATCH, settle_task
from routing import clock
from routing.ids import first_id_at
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Task


def rebuild(task: Task) -> None:
    """Days whose decisions have passed retention keep the rollups that they have.

    This process does the work, under the task's own lease. Workers stay free for the other tasks.
    """
    while (run := Run.begin(SETTLE, task.pk)) is None:
        time.sleep(0.1)
    run.do(partial(_count_again, task, run))
    retrain([task])
    learn([task.pk])


def _count_again(task: Task, run: Run) -> None:
    def catch_up() -> None:
        run.renew()
        settle_task(task.pk, budget_s=5)

    day = _first_day(task)
    while day and day <= clock.now():
        if _replace_day(task, day, run):
            day += timedelta(days=1)
        catch_up()
    for page in id_pages(task.decisions.all(), BATCH):  # A page at a time, so that new traffic never waits long.
        bulk.insert(unsettled_marks(page, due_at=clock.now()))
        catch_up()


def _first_day(task: Task) -> datetime | None:
    settled = Settlement.objects.filter(task=task, created_at__gte=decisions_kept_from(clock.now()))
    first = settled.order_by("created_at").values_list("created_at", flat=True).first()
    return first and datetime.fromtimestamp(floor_to(first.timestamp(), DAY), UTC)


def _replace_day(task: Task, day: datetime, run: Run) -> bool:
    turn, end, sums = settling_turn(task.pk), day + timedelta(days=1), Deltas()
    settled = Settlement.objects.filter(task=task, pk__gte=first_id_at(day), pk__lt=first_id_at(end))
    for page in id_pages(settled, BATCH):
        run.renew()
        settlements = {settlement.pk: settlement for settlement in Settlement.objects.filter(pk__in=page)}
        changes = [Restatement(facts, None, settlements[facts.id]) for facts in facts_of(page)]
        for key, values in deltas_of(changes, clock.now()).items():
            sums[key] = sums.get(key, 0) + values
    rollups = as_rollups(sums)
    with transaction.atomic():
        if not take_settling_turn(task.pk, turn):
            return False
        stored = Rollup.objects.filter(task=task, start__gte=day.timestamp(), start__lt=end.timestamp())
        stored.exclude(cut=Cut.EVALUATION).delete()  # No decision gives those back.
        bulk.insert(rollups)
    return True
