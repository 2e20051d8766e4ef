"""Finds decisions: the newest that pass a filter, or those with a given id or reference."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from feedback.models import Settlement
from routing.ids import parse_id
from routing.models import Decision, Task


def _listed() -> QuerySet[Decision]:
    return Decision.objects.select_related("settlement").defer("word_counts").order_by("-created_at", "-pk")


def newest_decisions(tasks: Sequence[Task], wanted: Q, *, before: UUID | None = None, limit: int) -> list[Decision]:
    """`wanted` tests settlements. `before` is the last decision of the page before."""
    matching = Settlement.objects.filter(wanted).order_by("-created_at", "-pk")
    if before and (at := Settlement.objects.filter(pk=before).values_list("created_at", flat=True).first()):
        matching = matching.filter(created_at__lte=at).exclude(created_at=at, pk__gte=before)
    newest: list[tuple[datetime, UUID]] = []
    for task in tasks:  # Every index leads with the task, so one short read of each beats a sort of them all.
        own = matching.filter(task=task)
        if len(newest) == limit:
            own = own.filter(created_at__gte=newest[-1][0])
        newest = sorted([*newest, *own.values_list("created_at", "pk")[:limit]], reverse=True)[:limit]
    return list(_listed().filter(pk__in=[pk for _, pk in newest]))


def decisions_named(name: str, *, limit: int) -> list[Decision]:
    """By id or by reference. A reference may look like an id, and several decisions may share one."""
    ids = Decision.objects.filter(reference=name).values_list("pk", flat=True)[:limit]
    return list(_listed().filter(pk__in=[*ids, *filter(None, [parse_id(name)])])[:limit])
