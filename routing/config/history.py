"""One entry of history for one edit, also when it changes a many-to-many field."""

from collections.abc import Callable
from typing import Any

from django.db import transaction


@transaction.atomic
def save_as_one_edit(instance: Any, save_links: Callable[[], object]) -> None:
    """Left alone, simple-history records the row, each removal and each addition as edits of their own."""
    adding = instance.pk is None
    instance.skip_history_when_saving = True
    try:
        if adding:
            instance.save()
        save_links()
    finally:
        del instance.skip_history_when_saving
    instance.save()
    if adding:
        instance.history.update(history_type="+")
