"""A task's daily cap, which pays for its verdicts and its trials. Lock the task's row before spending under it."""

from datetime import UTC, datetime, timedelta

from django.db.models import Sum

from feedback.models import JudgeCall, Trial
from feedback.rollups.buckets import DAY, floor_to
from routing.models import Task

HEAD_START = 0.1  # The share of the cap that is there at midnight.


def midnight_before(now: datetime) -> datetime:
    return datetime.fromtimestamp(floor_to(now.timestamp(), DAY), UTC)


def spent_today(task: Task, now: datetime) -> float:
    midnight = midnight_before(now)
    today = (table._default_manager.filter(task=task, called_at__gte=midnight) for table in (JudgeCall, Trial))
    return float(sum(calls.aggregate(usd=Sum("cost_usd"))["usd"] or 0 for calls in today))


def released_usd(task: Task, now: datetime) -> float:
    """The cap is released evenly over the day."""
    return task.judge_daily_cap_usd * (HEAD_START + now.timestamp() % DAY / DAY)


def more_room_at(task: Task, now: datetime) -> datetime:
    """When a cap that has no room now is next released further."""
    midnight, cap = midnight_before(now), task.judge_daily_cap_usd
    caught_up = midnight + timedelta(days=min(spent_today(task, now) / cap - HEAD_START, 1) if cap else 1)
    return (caught_up if caught_up > now else midnight + timedelta(days=1)) + timedelta(seconds=1)


def has_room(task: Task, most_usd: float, now: datetime, *, paced: bool = True) -> bool:
    spent = spent_today(task, now)
    return (spent <= released_usd(task, now) or not paced) and spent + most_usd <= task.judge_daily_cap_usd
