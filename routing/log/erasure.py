from collections.abc import Collection

from django.db import transaction

from routing.models import Decision, PromptText, ResponseText

BATCH = 1000


def erase_some(match: dict[str, object], task_ids: Collection[int] = ()) -> int:
    """Erase the text and word counts of up to a batch of decisions; call again until it returns 0.

    The decisions themselves stay, so that costs and satisfaction still add up.
    """
    decisions = Decision.objects.filter(erased=False, **match)
    ids = list((decisions.filter(task__in=task_ids) if task_ids else decisions).values_list("pk", flat=True)[:BATCH])
    with transaction.atomic():
        Decision.objects.filter(pk__in=ids).update(erased=True, word_counts=b"")
        for text in (PromptText, ResponseText):
            text.objects.filter(pk__in=ids).delete()
    return len(ids)
