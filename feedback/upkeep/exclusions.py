"""Carries a new or lifted exclusion through to the rollups and the predictors."""

from django.db import transaction
from django.db.models import Q, QuerySet

from feedback.learning.job import retrain
from feedback.models import Exclusion, Feedback
from feedback.settling.marking import mark_for_settling
from routing import clock
from routing.ids import first_id_at
from routing.models import Decision, Task, Unsettled

JOB = "exclusions"


def has_work() -> bool:
    return Exclusion.objects.filter(applied_at=None).exists()


def apply_exclusions() -> None:
    for exclusion in Exclusion.objects.filter(applied_at=None):
        # Lifted while this ran: it must then be marked again, so this run's progress is not recorded.
        unchanged = Exclusion.objects.filter(pk=exclusion.pk, lifted=exclusion.lifted, marked_at=exclusion.marked_at)
        if exclusion.marked_at is None:
            mark_for_settling(_touched_by(exclusion))
            unchanged.update(marked_at=clock.now())
        elif not Unsettled.objects.filter(due_at__lte=exclusion.marked_at).exists():
            touched = set(_touched_by(exclusion).values_list("task_id", flat=True).distinct())
            with transaction.atomic():
                if unchanged.update(applied_at=clock.now()):
                    retrain(Task.objects.filter(pk__in=touched))


def _touched_by(exclusion: Exclusion) -> QuerySet[Decision]:
    decisions = Decision.objects.all()
    if exclusion.task_id:
        decisions = decisions.filter(task=exclusion.task_id)
    if exclusion.user:
        decisions = decisions.filter(user=exclusion.user)
    if exclusion.key_id:
        rated = Feedback.objects.filter(key=exclusion.key_id).values("decision")
        decisions = decisions.filter(Q(key=exclusion.key_id) | Q(pk__in=rated))
    if exclusion.start:
        decisions = decisions.filter(pk__gte=first_id_at(exclusion.start))
    return decisions.filter(created_at__lt=exclusion.end) if exclusion.end else decisions
