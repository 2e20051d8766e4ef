"""Which verdicts a task needs first, and what more of them would do."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import sqrt
from uuid import UUID

from django.db.models import Q

from feedback.models import Settlement
from feedback.reporting.task_status import TaskStatus
from feedback.review.queue import Queue, queue_of
from feedback.rollups.buckets import DAY
from routing import clock
from routing.engine.assessment import MIN_AUDITS, MIN_PAIRS, Z_95, assess
from routing.engine.evidence import Evidence

PAIRED = ("passes", "false_passes", "fails", "false_fails")
JUDGED_ALONE = ("judge_pass_weight", "judge_fail_weight")


@dataclass(frozen=True)
class Outlook:
    """What more verdicts would do for a task, if they look like those so far."""

    task_status: TaskStatus
    after_lot: int = -1  # The reviewer's place in the queue.
    reopened: UUID | None = None

    @cached_property
    def queue(self) -> Queue:
        return queue_of(self.task_status.task, self.after_lot, reopened=self.reopened)

    @cached_property
    def first(self) -> Queue | None:
        """The audits that would verify the task, or else check its judge. None once neither is needed."""
        if not (self.needed or self.pairs_needed):
            return None
        task = self.task_status.task
        in_group = Q(decision__routed=not self.task_status.watching, created_at__gte=self._group_began)
        judged = Q(judge__isnull=False, judge_revision__gte=task.first_counted_revision)
        return queue_of(task, self.after_lot, in_group & (~judged if self.needed else judged))

    @property
    def upcoming(self) -> UUID | None:
        back = [each for each in self.queue.ready if each == self.reopened]
        return next(iter([*back, *(self.first.ready if self.first else ()), *self.queue.ready]), None)

    @property
    def serves_others(self) -> bool:
        """Verdicts are needed, and the next audit cannot give one of them."""
        return self.first is not None and not self.first.ready and self.upcoming != self.reopened

    @property
    def _group_began(self) -> datetime:
        """No later than the first request of the group that the task's status rests on."""
        starts = self.task_status.audited_group.start
        return datetime.fromtimestamp(int(starts.min()), UTC) if len(starts) else clock.now()

    @property
    def waiting(self) -> int:
        """Audits that can be reviewed. Exact if the queue's sample is complete."""
        if self.queue.complete:
            return len(self.queue.ready)
        window = self.task_status.window
        reviewed = float((window.evidence["human_audits"] - window.evidence["declared"]).sum())
        unreviewed = max(window.usage.sum("audits_drawn") - reviewed, self.queue.sampled)
        return round(unreviewed * len(self.queue.ready) / max(self.queue.sampled, 1))

    @property
    def needed(self) -> int:
        """Verdicts until the task is verified."""
        return max(MIN_AUDITS - self.task_status.audited.audits, 0)

    @property
    def pairs_needed(self) -> int:
        """Verdicts on judged audits until the judge's errors can be corrected."""
        assessment = self.task_status.audited
        return MIN_PAIRS - assessment.pairs if assessment.basis == "judge" else 0

    @property
    def days_to_verify(self) -> float | None:
        """If every audit is answered, at the pace at which they were drawn. None if none is being drawn."""
        drawn = self.task_status.audited_group.usage.sum("audits_drawn")
        if drawn < 0.5:
            return None
        missing = self.needed - len(self.first.ready if self.first else ())
        since = self._group_began
        settled = Settlement.objects.filter(task=self.task_status.task, created_at__gte=since).order_by("created_at")
        first = settled.values_list("created_at", flat=True).first() or since
        return max(missing, 0) / drawn * (clock.now() - first).total_seconds() / DAY

    def _counting(self, verdicts: int) -> float:
        """Once the needed ones are given, the queue holds both groups, and the interval is of one."""
        status = self.task_status
        own, every = (each.usage.sum("audits_drawn") for each in (status.audited_group, status.window))
        needed = min(self.needed or self.pairs_needed, verdicts)
        return needed + (verdicts - needed) * (own / every if every else 1)

    def half_width(self, verdicts: int) -> float | None:
        """Of the 95% interval after that many more verdicts. None where there would be no interval, or no telling."""
        now, target, more = self.task_status.audited, self.task_status.target, self._counting(verdicts)
        if now.low is None or now.high is None:
            audits = now.audits + more
            return Z_95 * sqrt(target * (1 - target) / audits) if audits >= MIN_AUDITS else None
        if not more or now.basis not in ("judge", "corrected_judge"):
            return (now.high - now.low) / 2 * sqrt(now.audits / (now.audits + more))
        # The judge has answered these audits already, so a verdict adds a pair and no audit.
        pairs = min(now.pairs + more, now.audits)
        if not now.pairs or pairs < MIN_PAIRS:
            return None
        strata = self.task_status.audited_group.strata()
        alone = (now.audits - pairs) / max(now.audits - now.pairs, 1)
        scale = dict.fromkeys(PAIRED, pairs / now.pairs) | dict.fromkeys(JUDGED_ALONE, alone)
        then = assess(Evidence(strata.values * [scale.get(column, 1) for column in Evidence.COLUMNS]))
        return None if then.low is None or then.high is None else (then.high - then.low) / 2
