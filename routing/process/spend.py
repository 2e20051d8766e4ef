"""What the keys that have a cap have spent this month: the settled part, and what this process has seen since."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from django.db.models import Min

from routing import clock
from routing.models import KeySpend, Unsettled

MAX_CHARGES = 10_000  # While settling stands still, the oldest are merged.


@dataclass(frozen=True, slots=True)
class SettledSpend:
    usd: Mapping[int, float] = field(default_factory=dict)  # By key.
    until: float = 0.0  # Unix time. All that was committed before it is included.


def settled_spend(key_ids: Collection[int]) -> SettledSpend:
    if not key_ids:
        return SettledSpend()
    now = clock.now()
    # In this order, a batch that settles between the two reads is counted twice for a moment, and never missed.
    oldest = Unsettled.objects.aggregate(at=Min("due_at"))["at"] or now
    rows = KeySpend.objects.filter(key__in=key_ids, month=now.date().replace(day=1))
    return SettledSpend(dict(rows.values_list("key_id", "cost_usd")), min(oldest, now).timestamp())


class RecentSpend:
    """One key's committed charges that settling may not have reached yet."""

    def __init__(self) -> None:
        self._charges: deque[tuple[float, float]] = deque()
        self._usd = 0.0

    def add(self, usd: float) -> None:
        self._charges.append((clock.now().timestamp(), usd))
        self._usd += usd
        if len(self._charges) > MAX_CHARGES:
            (_, first), (at, second) = self._charges.popleft(), self._charges.popleft()
            self._charges.appendleft((at, first + second))

    def since(self, moment: float) -> float:
        while self._charges and self._charges[0][0] < moment:
            self._usd -= self._charges.popleft()[1]
        return self._usd if self._charges else 0.0
