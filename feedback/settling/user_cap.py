"""Keeps one user or conversation from steering a task.

Once a rater has given its share of a day's ratings, its further decisions that day count as predicted. Their
silence is set aside along with their ratings: dropping only the ratings would flatter the task.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

from feedback.models import Settlement
from feedback.rollups.buckets import DAY, floor_to
from feedback.rollups.read import read_runs
from feedback.settling.restating import Restatement
from routing.models import Task

RATINGS_PER_DAY = 10
SHARE_OF_RATINGS = 0.02  # A busy task allows more, since ten would silence its regular users.

RaterDay = tuple[int, str | None, int]  # Task, rater and day.


def _rater_day(task_id: int, rater: str | None, created_at: datetime) -> RaterDay:
    return task_id, rater, floor_to(created_at.timestamp(), DAY)


def _newly_rated(change: Restatement) -> bool:
    return change.new.rating is not None and (change.old is None or change.old.rating is None)


def _newly_silent(change: Restatement) -> bool:
    """A decision teaches as silence from the start, and fully once its wait has passed."""
    return change.new.rating is None and (change.old is None or change.new.waited != change.old.waited)


def cap_raters(changes: Sequence[Restatement]) -> None:
    """Mark as capped the new settlements whose rater has reached the cap. `changes` are oldest first."""
    heard = [
        c for c in changes if c.new.rater and not (c.new.capped or c.new.step) and (_newly_rated(c) or _newly_silent(c))
    ]
    if not heard:
        return
    earlier = Settlement.objects.filter(
        task__in={change.facts.task_id for change in heard},
        rater__in={change.new.rater for change in heard},
        created_at__gte=datetime.fromtimestamp(floor_to(heard[0].facts.created_at.timestamp(), DAY), UTC),
        rater__isnull=False,
        rating__isnull=False,
        capped=False,
    )
    ratings = Counter(_rater_day(*row) for row in earlier.values_list("task_id", "rater", "created_at"))
    share = cache(_share_of_day)
    for change in heard:
        task_id, _, day = rater = _rater_day(change.facts.task_id, change.new.rater, change.facts.created_at)
        if ratings[rater] >= RATINGS_PER_DAY and ratings[rater] >= share(task_id, day):
            change.new.capped = True
        elif _newly_rated(change):
            ratings[rater] += 1


def _share_of_day(task_id: int, day: int) -> float:
    totals = read_runs([Task(pk=task_id)], [(DAY, day, day + DAY)], to_date=False)[task_id]
    return SHARE_OF_RATINGS * totals.usage.ratings
