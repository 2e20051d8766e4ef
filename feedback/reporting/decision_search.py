"""Finds the newest decisions that pass some filters, for the console, the API and exports."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from feedback.models import Settlement, Tagging
from feedback.models.settlement import KINDS
from feedback.models.tagging import tag_digest
from routing.decide.tags import MAX_TAGS, checked_tags
from routing.ids import parse_id, time_of
from routing.models import Decision

FEEDBACK_FILTERS = {
    "complaint": ("Complaint", KINDS["complaint"]),
    "praise": ("Praise", KINDS["praise"]),
    "silent": ("No rating", Q(rating__isnull=True)),
    "audited": ("Drawn for audit", KINDS["audited"]),
    "rejected": ("Failed its audit", KINDS["rejected"]),
    "failed": ("Call failed", KINDS["failed"]),
    "excluded": ("Excluded", KINDS["excluded"]),
}
PROBED = 1000  # Rows of each index, to see which filter is the narrowest.


class Place(NamedTuple):
    """A decision's place in the list. The greatest comes first."""

    created_at: datetime
    id: UUID


@dataclass(frozen=True)
class _Filter:
    rows: QuerySet[Any]
    runs: Sequence[QuerySet[Any]]  # The same rows, in parts that an index each holds in order of time.
    key: str = "pk"  # The field with the decision's id.

    def newest(self, limit: int, before: Place | None, others: Sequence[_Filter] = ()) -> list[Place]:
        tests = [Exists(other.rows.filter(**{other.key: OuterRef(self.key)})) for other in others]
        found: list[Place] = []
        for run in self.runs:
            run = run.filter(*tests).order_by("-created_at", f"-{self.key}")
            if before:
                run = run.filter(created_at__lte=before.created_at)
                run = run.exclude(created_at=before.created_at, **{f"{self.key}__gte": before.id})
            if len(found) == limit:
                run = run.filter(created_at__gte=found[-1].created_at)
            found += map(Place._make, run.values_list("created_at", self.key)[:limit])
            found = sorted(found, reverse=True)[:limit]
        return found


@dataclass(frozen=True)
class Search:
    """A decision must pass every filter that is given."""

    task_ids: Sequence[int]
    name: str | None = None  # An id or a reference. A reference may look like an id, and decisions may share one.
    user: str | None = None
    conversation: str | None = None
    tags: Sequence[tuple[str, str]] = ()
    model_id: int | None = None
    feedback: str | None = None
    start: datetime | None = None
    end: datetime | None = None

    def newest(self, limit: int, before: Place | None = None) -> list[Place]:
        """Walks the narrowest filter's index, and looks each of its rows up in the others."""
        filters = self._filters()
        narrowest = _narrowest(filters, before)
        return narrowest.newest(limit, before, [each for each in filters if each is not narrowest])

    def page(self, size: int, before: UUID | None) -> tuple[list[Decision], UUID | None]:
        """Those after `before`, the last decision of the page before; and this page's last, if another follows."""
        ids = [place.id for place in self.newest(size + 1, _place_of(before) if before else None)]
        found = Decision.objects.select_related("settlement", "outcome").defer("word_counts", "older_word_counts")
        listed = list(found.filter(pk__in=ids[:size]).order_by("-created_at", "-pk"))
        return listed, ids[size - 1] if len(ids) > size else None

    def _filters(self) -> list[_Filter]:
        period = _given(created_at__gte=self.start, created_at__lt=self.end)
        decisions, filters = Decision.objects.filter(period, task__in=self.task_ids), []
        if self.name:
            by_reference, ids = Q(reference=self.name), [*filter(None, [parse_id(self.name)])]
            named = [by_reference, Q(pk__in=ids) & ~by_reference]
            filters.append(_Filter(decisions.filter(named[0] | named[1]), [decisions.filter(each) for each in named]))
        for sent in filter(None, [_given(conversation=self.conversation), _given(user=self.user)]):
            filters.append(_Filter(decisions.filter(sent), [decisions.filter(sent)]))
        for tag in self.tags:
            tagged = Tagging.objects.filter(period, task__in=self.task_ids, digest=tag_digest(*tag))
            filters.append(_Filter(tagged, [tagged], "decision_id"))
        counted_as = _given(model=self.model_id) & (FEEDBACK_FILTERS[self.feedback][1] if self.feedback else Q())
        if counted_as or not self.name:  # A name finds a decision before it is settled.
            settled = Settlement.objects.filter(period, counted_as)
            filters.append(_Filter(settled, [settled.filter(task=task_id) for task_id in self.task_ids]))
        return filters


def read_tags(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Each like `customer=acme`, with nothing encoded. Raises ValueError."""
    if len(texts) > MAX_TAGS or not all("=" in text for text in texts):
        raise ValueError(f"give up to {MAX_TAGS} tags, each as its name and its value, such as customer=acme")
    return [checked_tags(dict([text.split("=", 1)])).popitem() for text in texts]


def _given(**tests: object) -> Q:
    return Q(**{lookup: value for lookup, value in tests.items() if value})


def _narrowest(filters: Sequence[_Filter], before: Place | None) -> _Filter:
    """The one whose next rows reach furthest back. A database's planner cannot tell a rare value from a common one."""
    if len(filters) == 1:
        return filters[0]
    reach = []
    for each in filters:
        if len(found := each.newest(PROBED, before)) < PROBED:
            return each
        reach.append(found[-1])
    return filters[reach.index(min(reach))]


def _place_of(decision_id: UUID) -> Place:
    """Retention may have deleted it since its page was read."""
    stored = Decision.objects.filter(pk=decision_id).values_list("created_at", flat=True).first()
    return Place(stored or time_of(decision_id), decision_id)
