"""What every page shows around its content: the open alerts, and whether its figures are up to date."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings

from feedback.learning import job as learning
from feedback.leases import oldest_due
from feedback.models import Alert, Job
from feedback.settling import settle
from routing import clock

STALE_AFTER = timedelta(seconds=60)


@dataclass(frozen=True)
class Frame:
    simulated: bool
    open_alerts: int
    counted_until: datetime | None  # Set when the figures lack what came after it.
    learned_until: datetime | None  # Set when the router has not learned since.


def current_frame() -> Frame:
    now = clock.now()
    succeeded = dict(Job.objects.filter(name__in=(settle.JOB, learning.JOB)).values_list("name", "succeeded_at"))

    def stale(*moments: datetime | None) -> datetime | None:
        return min((at for at in moments if at and now - at > STALE_AFTER), default=None)

    return Frame(
        simulated=settings.SIMULATED,
        open_alerts=Alert.objects.open().count(),
        counted_until=stale(oldest_due(now), succeeded.get(settle.JOB)),
        learned_until=stale(succeeded.get(learning.JOB)),
    )
