"""Lets one worker at a time run a job, and notes how the run went."""

import logging
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar

from django.db.models import F, Q

from feedback.models import Job
from routing import clock
from routing.models import Unsettled

logger = logging.getLogger(__name__)

T = TypeVar("T")


def run_job(name: str, work: Callable[[], T], *, lease_s: float = 15) -> T | None:
    """Run `work` unless another worker is at it. A killed worker's lease runs out after `lease_s`.

    The lease only saves effort. A run may outlast it, so `work` must be right when it runs twice at once.
    """
    clock.follow_database()
    Job.objects.get_or_create(name=name)
    job, now, began = Job.objects.filter(name=name), clock.now(), time.monotonic()
    free = job.filter(Q(leased_until=None) | Q(leased_until__lt=now))
    if not free.update(leased_until=now + timedelta(seconds=lease_s), started_at=now):
        return None
    ending: dict[str, object] = {}
    try:
        result = work()
        ending = {"succeeded_at": clock.now(), "error": ""}
    except Exception as error:
        ending = {"error": f"{type(error).__name__}: {error}"[:1000]}
        raise
    finally:
        job.filter(started_at=now).update(leased_until=None, duration_s=time.monotonic() - began, **ending)
    return result


def current_turn(name: str) -> int:
    return Job.objects.get_or_create(name=name)[0].turn


def take_turn(name: str, seen: int) -> bool:
    """Call first in a transaction. False if another worker has committed since `seen` was read."""
    return bool(Job.objects.filter(name=name, turn=seen).update(turn=F("turn") + 1))


def oldest_due(now: datetime) -> datetime | None:
    """When the news that has waited longest to be settled fell due."""
    return Unsettled.objects.filter(due_at__lte=now).order_by("due_at").values_list("due_at", flat=True).first()
