from functools import partial
from typing import Any

from django.db import models, transaction
from django.db.models.signals import m2m_changed, post_delete, post_save

from routing.models.api_key import ApiKey
from routing.models.language_model import LanguageModel
from routing.models.task import Task

CONFIGURATION: tuple[type[models.Model], ...] = (LanguageModel, Task, Task.models.through, ApiKey, ApiKey.tasks.through)


class Change(models.Model):
    """A count of changes. Web processes poll it, which costs the same however many tasks and keys there are."""

    class Of(models.TextChoices):
        CONFIGURATION = "configuration"
        SNAPSHOTS = "snapshots"

    of = models.CharField(max_length=20, choices=Of, primary_key=True)
    count = models.BigIntegerField(default=1)

    def __str__(self) -> str:
        return self.of


def count_change(of: Change.Of) -> None:
    while not Change.objects.filter(of=of).update(count=models.F("count") + 1):
        Change.objects.get_or_create(of=of)


def _count_edit(**_: Any) -> None:
    # Not inside the edit's transaction, where holding this one row could deadlock two edits.
    transaction.on_commit(partial(count_change, Change.Of.CONFIGURATION), robust=True)


for _model in CONFIGURATION:
    for _signal in (m2m_changed,) if _model._meta.auto_created else (post_save, post_delete):
        _signal.connect(_count_edit, sender=_model)
