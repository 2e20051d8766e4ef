"""What the keys that have a cap have spent this month: the settled part, and what this process has seen since."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from django.db.models import Min

from routing import clock
from routing.models import KeySpend, Unsettled

MAX_CHARGES = 10_000  # While settling stands still, the oldest are merged.


@dataclass(frozen=True, slots=True)
class SettledSpend:
    usd: Mapping[int, float] = field(default_factory=dict)  # By key.
    until: float = 0.0  # Unix time. All that was committed before it is included,
    behind: Mapping[int, float] = field(default_factory=dict)  # except for these tasks, which have times of their own.


def settled_spend(key_ids: Collection[int]) -> SettledSpend:
    if not key_ids:
        return SettledSpend()
    now = clock.now()
    # In this order, a batch that settles between the two reads is counted twice for a moment, and never missed.
    waiting = Unsettled.objects.filter(due_at__lte=now).values_list("task_id").annotate(Min("due_at"))
    behind = {task_id: oldest.timestamp() for task_id, oldest in waiting}
    rows = KeySpend.objects.filter(key__in=key_ids, month=now.date().replace(day=1))
    return SettledSpend(dict(rows.values_list("key_id", "cost_usd")), now.timestamp(), behind)


class RecentSpend:
    """One key's committed charges that settling may not have reached yet. Each task settles at its own pace."""

    def __init__(self) -> None:
        self._by_task: dict[int, deque[tuple[float, float]]] = defaultdict(deque)
        self._usd = 0.0
        self._last_seen: SettledSpend | None = None

    def add(self, task_id: int, usd: float) -> None:
        charges = self._by_task[task_id]
        charges.append((clock.now().timestamp(), usd))
        self._usd += usd
        if len(charges) > MAX_CHARGES:
            (_, first), (at, second) = charges.popleft(), charges.popleft()
            charges.appendleft((at, first + second))

    def beyond(self, settled: SettledSpend) -> float:
        if settled is not self._last_seen:
            self._last_seen = settled
            for task_id, charges in self._by_task.items():
                while charges and charges[0][0] < settled.behind.get(task_id, settled.until):
                    self._usd -= charges.popleft()[1]
            if not any(self._by_task.values()):
                self._usd = 0.0  # Without rounding errors.
        return self._usd
