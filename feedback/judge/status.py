"""How a task's judge is doing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal

from django.db.models import Count, Exists, OuterRef, QuerySet

from feedback.judge.daily_cap import released_usd, spent_today
from feedback.judge.queue import waiting_for_judge
from feedback.judge.troubles import trouble_of
from feedback.models import JudgeCall, JudgeTrouble
from feedback.models.judge_call import Result
from routing.models import ResponseText, Task

COUNTED_OVER = timedelta(days=1)
FAILURES_IN_A_ROW = 5
LATEST_CALLS = 20  # A judge is also failing when half of these gave no verdict.
NO_VERDICT = (Result.UNREADABLE, Result.REFUSED, Result.BROKEN)


@dataclass(frozen=True)
class JudgeStatus:
    """Of the task's present judge. Each figure is read when it is first asked for."""

    MOST_COUNTED = 10_000

    task: Task
    now: datetime

    @cached_property
    def state(self) -> Literal["off", "failing", "capped", "paced", "working"]:
        """`paced`: audits wait for the next part of the cap. `capped`: the rest of today's cap pays for no verdict."""
        cap, judge = self.task.judge_daily_cap_usd, self.task.judge_model
        if judge is None or not judge.available or self.task.retired or (not cap and judge.prices.list_price):
            return "off"
        if self._failing():
            return "failing"
        if self.trouble.needed_usd and self.waiting:
            if self.spent_usd + self.trouble.needed_usd > cap:
                return "capped"
            if self.spent_usd > released_usd(self.task, self.now):
                return "paced"
        return "working"

    @cached_property
    def trouble(self) -> JudgeTrouble:
        return trouble_of(self.task).first() or JudgeTrouble()

    @cached_property
    def results(self) -> Counter[str]:
        """Of the last day's audits, by `Result`."""
        return Counter(dict(self._calls.values_list("result").annotate(Count("pk"))))

    @cached_property
    def waiting(self) -> int:
        """Counted up to MOST_COUNTED."""
        has_text = Exists(ResponseText.objects.filter(pk=OuterRef("pk")))
        return waiting_for_judge(self.task, self.now).filter(has_text)[: self.MOST_COUNTED].count()

    @cached_property
    def spent_usd(self) -> float:
        return spent_today(self.task, self.now)

    @property
    def _calls(self) -> QuerySet[JudgeCall]:
        own = JudgeCall.objects.filter(task=self.task, judge_revision=self.task.judge_revision)
        return own.filter(called_at__gt=self.now - COUNTED_OVER)

    def _failing(self) -> bool:
        if self.trouble.error_at is None or self.trouble.error_at < self.now - COUNTED_OVER:
            return False
        ended = self._calls.filter(result__in=[Result.ANSWERED, *NO_VERDICT]).order_by("-called_at")
        failed = [result in NO_VERDICT for result in ended.values_list("result", flat=True)[:LATEST_CALLS]]
        often = sum(failed) >= LATEST_CALLS / 2 and any(failed[:FAILURES_IN_A_ROW])
        return often or self.trouble.failures_in_a_row >= FAILURES_IN_A_ROW
