"""A task's daily cap, which pays for its verdicts and its trials. Lock the task's row before spending under it."""

from datetime import UTC, datetime

from django.db.models import Sum

from feedback.models import JudgeCall, Trial
from feedback.rollups.buckets import DAY, floor_to
from routing.models import Task

HEAD_START = 0.1  # The share of the cap that is there at midnight.


def spent_today(task: Task, now: datetime) -> float:
    midnight = datetime.fromtimestamp(floor_to(now.timestamp(), DAY), UTC)
    today = (table._default_manager.filter(task=task, called_at__gte=midnight) for table in (JudgeCall, Trial))
    return float(sum(calls.aggregate(usd=Sum("cost_usd"))["usd"] or 0 for calls in today))


def has_room(task: Task, most_usd: float, now: datetime, *, paced: bool = True) -> bool:
    """Paced, the cap is released evenly over the day."""
    cap, spent = task.judge_daily_cap_usd, spent_today(task, now)
    released = cap * (HEAD_START + now.timestamp() % DAY / DAY)
    return (spent <= released or not paced) and spent + most_usd <= cap
