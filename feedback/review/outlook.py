"""What more verdicts would do for a task."""

from dataclasses import dataclass
from math import sqrt

from feedback.models import Settlement
from feedback.reporting.task_status import TaskStatus
from feedback.review.queue import Queue
from feedback.rollups.buckets import DAY
from feedback.rollups.read import window_start
from routing import clock
from routing.engine.assessment import MIN_AUDITS, MIN_PAIRS, Z_95, assess
from routing.engine.evidence import Evidence

PAIRED = ("passes", "false_passes", "fails", "false_fails")
JUDGED_ALONE = ("judge_pass_weight", "judge_fail_weight")


@dataclass(frozen=True)
class Outlook:
    """What more verdicts would do for a task, if they look like those so far."""

    task_status: TaskStatus
    queue: Queue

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
        window = self.task_status.window
        drawn = self.task_status.audited_group.usage.sum("audits_drawn")
        if drawn < 0.5:
            return None
        missing = self.needed - self.waiting * drawn / window.usage.sum("audits_drawn")
        since = window_start(self.task_status.task.window_days, clock.now())
        settled = Settlement.objects.filter(task=self.task_status.task, created_at__gte=since).order_by("created_at")
        first = settled.values_list("created_at", flat=True).first() or since
        return max(missing, 0) / drawn * (clock.now() - first).total_seconds() / DAY

    def half_width(self, more: int) -> float | None:
        """Of the 95% interval after `more` verdicts. None where there would be no interval, or no telling."""
        now, target = self.task_status.audited, self.task_status.target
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
