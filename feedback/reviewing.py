"""The review queue: a task's audits that no person has answered, in an order that owes nothing to their content."""

from dataclasses import dataclass
from math import sqrt
from uuid import UUID

from django.contrib.auth.models import User

from feedback.buckets import DAY
from feedback.labels import new_feedback
from feedback.models import Feedback, Settlement, Signal, Source
from feedback.models.settlement import UNREVIEWED
from feedback.standing import Standing
from feedback.totals import window_start
from routing import clock
from routing.engine.assessment import MIN_AUDITS, MIN_PAIRS, Z_95, assess
from routing.engine.evidence import Evidence
from routing.log.records import write_records
from routing.models import PromptText, ResponseText, Task

SAMPLE_SIZES = (60, 2000)  # The second is tried only if no audit of the first has its text.
PAIRED = ("passes", "false_passes", "fails", "false_fails")
JUDGED_ALONE = ("judge_pass_weight", "judge_fail_weight")


@dataclass(frozen=True)
class Queue:
    """A random sample of the unanswered audits in the SLA window."""

    sampled: int
    complete: bool  # The sample is all of them.
    with_prompt: int
    ready: list[UUID]  # Those whose prompt and response are both stored, in the queue's order.


def queue_of(task: Task, after_lot: int, *, reopened: UUID | None = None) -> Queue:
    """The queue is a ring, ordered by lot. Reviewers who enter it at different places stay out of each other's way.

    An audit whose verdict was just taken back goes first as `reopened`, without waiting to be settled again.
    """
    since = window_start(task.window_days, clock.now())
    waiting = Settlement.objects.filter(UNREVIEWED, task=task, created_at__gte=since).order_by("lot")
    for size in SAMPLE_SIZES:
        ids = list(waiting.filter(lot__gt=after_lot).values_list("pk", flat=True)[:size])
        ids += waiting.filter(lot__lte=after_lot).values_list("pk", flat=True)[: size - len(ids)]
        complete = len(ids) < size
        ids = list(dict.fromkeys([reopened, *ids])) if reopened else ids
        answered = standing_verdicts(ids)  # A verdict takes a second to be settled.
        ids = [each for each in ids if each not in answered]
        prompts = set(PromptText.objects.filter(pk__in=ids).values_list("pk", flat=True))
        both = set(ResponseText.objects.filter(pk__in=prompts).values_list("pk", flat=True))
        if both or complete:
            break
    return Queue(len(ids), complete, len(prompts), [each for each in ids if each in both])


def standing_verdicts(decision_ids: list[UUID]) -> dict[UUID | None, Feedback]:
    """By decision, the reviewers' last word, unless that took the verdict back."""
    words = Feedback.objects.filter(decision__in=decision_ids, source=Source.REVIEWER).order_by("received_at", "pk")
    last = {word.decision_id: word for word in words}
    return {decision_id: word for decision_id, word in last.items() if word.satisfied is not None}


def give_verdict(decision_id: UUID, reviewer: User, satisfied: bool | None) -> None:
    """None takes the verdict back."""
    signal = Signal.WITHDRAWN if satisfied is None else Signal.AUDIT
    about = {"decision_id": decision_id, "reviewer_id": reviewer.pk}
    write_records([new_feedback(signal, at=clock.now(), source=Source.REVIEWER, satisfied=satisfied, **about)])


@dataclass(frozen=True)
class Outlook:
    """What more verdicts would do for a task, if they look like those so far."""

    standing: Standing
    queue: Queue

    @property
    def waiting(self) -> int:
        """Audits that can be reviewed. Exact if the queue's sample is complete."""
        if self.queue.complete:
            return len(self.queue.ready)
        window = self.standing.window
        reviewed = float((window.evidence["human_audits"] - window.evidence["declared"]).sum())
        unreviewed = max(window.usage.sum("audits_drawn") - reviewed, self.queue.sampled)
        return round(unreviewed * len(self.queue.ready) / max(self.queue.sampled, 1))

    @property
    def needed(self) -> int:
        """Verdicts until the task is verified."""
        return max(MIN_AUDITS - self.standing.assessment.audits, 0)

    @property
    def pairs_needed(self) -> int:
        """Verdicts on judged audits until the judge's errors can be corrected."""
        assessment = self.standing.assessment
        return MIN_PAIRS - assessment.pairs if assessment.basis == "judge" else 0

    @property
    def days_to_verify(self) -> float | None:
        """If every audit is answered, at the pace at which they were drawn. None if none is being drawn."""
        window, sla = self.standing.window, self.standing.window.sla
        drawn = sla.usage.sum("audits_drawn")
        if drawn < 0.5:
            return None
        missing = self.needed - self.waiting * drawn / window.usage.sum("audits_drawn")
        since = window_start(self.standing.task.window_days, clock.now())
        settled = Settlement.objects.filter(task=self.standing.task, created_at__gte=since).order_by("created_at")
        first = settled.values_list("created_at", flat=True).first() or since
        return max(missing, 0) / drawn * (clock.now() - first).total_seconds() / DAY

    def half_width(self, more: int) -> float | None:
        """Of the 95% interval after `more` verdicts. None where there would be no interval, or no telling."""
        now, target = self.standing.assessment, self.standing.task.target
        if now.low is None or now.high is None:
            audits = now.audits + more
            return Z_95 * sqrt(target * (1 - target) / audits) if audits >= MIN_AUDITS else None
        if not more or now.basis not in ("judge", "corrected_judge"):
            return (now.high - now.low) / 2 * sqrt(now.audits / (now.audits + more))
        # The judge has answered these audits already, so a verdict adds a pair and no audit.
        pairs = min(now.pairs + more, now.audits)
        if not now.pairs or pairs < MIN_PAIRS:
            return None
        strata = self.standing.window.sla.strata()
        alone = (now.audits - pairs) / max(now.audits - now.pairs, 1)
        scale = dict.fromkeys(PAIRED, pairs / now.pairs) | dict.fromkeys(JUDGED_ALONE, alone)
        then = assess(Evidence(strata.values * [scale.get(column, 1) for column in Evidence.COLUMNS]))
        return None if then.low is None or then.high is None else (then.high - then.low) / 2
