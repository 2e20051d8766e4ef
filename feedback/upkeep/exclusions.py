"""Carries a new or lifted exclusion through to the rollups and the predictors."""

from django.db import transaction

from feedback.learning.job import retrain
from feedback.models import Exclusion
from feedback.settling.marking import mark_for_settling
from routing import clock
from routing.models import Task, Unsettled

JOB = "exclusions"


def has_work() -> bool:
    return Exclusion.objects.filter(applied_at=None).exists()


def apply_exclusions() -> None:
    for exclusion in Exclusion.objects.filter(applied_at=None):
        # Lifted while this ran: it must then be marked again, so this run's progress is not recorded.
        unchanged = Exclusion.objects.filter(pk=exclusion.pk, lifted=exclusion.lifted, marked_at=exclusion.marked_at)
        if exclusion.marked_at is None:
            mark_for_settling(exclusion.decisions())
            unchanged.update(marked_at=clock.now())
        elif not Unsettled.objects.filter(due_at__lte=exclusion.marked_at).exists():
            touched = set(exclusion.decisions().values_list("task_id", flat=True).distinct())
            with transaction.atomic():
                if unchanged.update(applied_at=clock.now()):
                    retrain(Task.objects.filter(pk__in=touched))
