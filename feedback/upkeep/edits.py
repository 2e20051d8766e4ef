"""Makes a task's jobs due when it, a model that it uses, or an alert channel is edited."""

from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.db.models.signals import m2m_changed, post_save

from feedback.leases import JUDGE, LEARN, TRIALS, WATCH, wake
from feedback.models import Alert, Channel
from feedback.upkeep import exclusions, report_tags
from routing.models import LanguageModel, Task


def listen_for_edits() -> None:
    post_save.connect(_edited, sender=Task)
    post_save.connect(_edited, sender=LanguageModel)
    m2m_changed.connect(_edited, sender=Task.models.through)
    post_save.connect(_channel_edited, sender=Channel)


def _channel_edited(**_: Any) -> None:
    """It may have open alerts to hear of."""
    alerted = Alert.objects.open().exclude(task=None).values_list("task", flat=True)
    transaction.on_commit(lambda: wake([WATCH], set(alerted)), robust=True)


def _edited(instance: Task | LanguageModel, **_: Any) -> None:
    touched = Q(pk=instance.pk) if isinstance(instance, Task) else Q(models=instance) | Q(judge_model=instance)
    # Not inside the edit's transaction, which holds the task's row: settling takes these locks in the other order.
    transaction.on_commit(partial(_wake, touched), robust=True)


def _wake(touched: Q) -> None:
    judges = dict(Task.objects.filter(touched).values_list("pk", "judge_model"))
    wake([LEARN, WATCH], judges)
    wake([JUDGE, TRIALS], [pk for pk, judge in judges.items() if judge])
    if report_tags.has_work():
        wake([exclusions.JOB])
