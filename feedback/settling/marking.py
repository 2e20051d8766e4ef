from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from routing import clock
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Decision

PAGE = 10_000


def id_pages(rows: QuerySet[Any], size: int = PAGE) -> Iterator[list[UUID]]:
    """Primary keys in order, a query a page, so that no cursor stays open while the caller writes."""
    ids = rows.order_by("pk").values_list("pk", flat=True)
    page = list(ids[:size])
    while page:
        yield page
        page = list(ids.filter(pk__gt=page[-1])[:size])


def mark_for_settling(decisions: QuerySet[Decision]) -> None:
    for page in id_pages(decisions):
        bulk.insert(unsettled_marks(page, due_at=clock.now()))
