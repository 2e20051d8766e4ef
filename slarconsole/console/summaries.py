"""A task's status as the overview and its own page put it: the figures, and what to do next."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.urls import reverse

from feedback.reporting.task_status import TaskStatus
from routing import formatting
from routing.engine.assessment import MIN_AUDITS, Z_95
from slarconsole.console import wording

WORST_FIRST = ("breached", "unreachable", "at_risk", "unverified", "holding")
GAUGE_REACH = 0.10  # From the target, in the middle, to either end.
VAGUE_SAFE_ERROR = 0.08


class Advice(NamedTuple):
    text: str
    action: str = ""
    url: str = ""
    for_reviewers: bool = False


@dataclass(frozen=True)
class Summary(TaskStatus):
    @property
    def headroom(self) -> float | None:
        return None if self.assessment.estimate is None else self.assessment.estimate - self.target_in_force

    @property
    def target_moved(self) -> bool:
        """Whether the window holds decisions that were made under another target."""
        return abs(self.target_in_force - self.target) >= 0.0005

    @property
    def safe_level(self) -> str | None:
        """The safe model's satisfaction with its 95% interval, once that is more than a guess."""
        if self.steering is None or self.steering.safe_error > VAGUE_SAFE_ERROR:
            return None
        level, reach = self.steering.safe_level, Z_95 * self.steering.safe_error
        return f"{formatting.percent(level)} ({wording.span(max(level - reach, 0), min(level + reach, 1))})"

    @cached_property
    def requests(self) -> float:
        return self.window.usage.sum("requests")

    @property
    def trial_usd(self) -> float:
        return round(self.window.usage.sum("trial_cost_usd"), 9)

    @property
    def saved_usd(self) -> float | None:
        return self.saving.usd if self.saving else None

    @property
    def spend_per_thousand(self) -> float | None:
        return 1000 * self.window.usage.spend_usd / self.requests if self.requests else None

    @property
    def rank(self) -> tuple[int, float, str]:
        return WORST_FIRST.index(self.status), self.headroom or 0, self.task.slug

    @property
    def gauge(self) -> dict[str, str]:
        """Where the interval and the estimate lie on a bar, as CSS lengths."""
        ends = {name: getattr(self.assessment, name) for name in ("low", "estimate", "high")}
        places = {name: (at - self.target_in_force) / GAUGE_REACH for name, at in ends.items() if at is not None}
        return {name: f"{(min(max(place, -1), 1) + 1) / 2:.1%}" for name, place in places.items()}

    @property
    def advice(self) -> Advice:
        review, planner = (reverse(page, args=[self.task.slug]) for page in ("task_review", "planner"))
        if not self.requests:
            return Advice("No requests in the SLA window.")
        if self.watching:
            text = "Rollout is 0%: the safe model answers, and the router only logs what it would choose."
            if self.audited.estimate is not None:
                text += f" Its answers so far satisfied {wording.satisfaction(self.audited)}."
            return Advice(text)
        target = "the window's mean target" if self.target_moved else "the target"
        match self.status:
            case "unverified":
                text = f"Nothing is claimed until {MIN_AUDITS} audits are answered, and {self.assessment.audits} are."
                if (self.window.judge < self.task.first_counted_revision).any():
                    text += " The judge's record was started afresh, so its earlier verdicts no longer count."
                return Advice(text, "Review audits", review, for_reviewers=True)
            case "unreachable":
                best = formatting.percent(self.steering.reachable if self.steering else None, 0)
                return Advice(f"This pool can reach about {best}. It needs a better model.", "Plan a target", planner)
            case "breached":
                return Advice(f"The whole interval is under {target}. {self._remedy}", "Plan a target", planner)
            case "at_risk":
                text = f"The estimate is under {target}, but its interval still reaches it. {self._remedy}"
                return Advice(text, "Review audits", review, for_reviewers=True)
        if self.assessment.basis == "judge":
            return Advice(
                f"The estimate meets {target}, by the judge alone.", "Check the judge", review, for_reviewers=True
            )
        if self.assessment.proven:
            return Advice(f"Proven: the whole interval is at or above {target}.")
        cause = "the interval reaches below it"
        if (self.assessment.low or 0) >= self.target_in_force:
            cause = "the safe model's level, which sets the target, is uncertain too"
        text = f"The estimate meets {target}. That is not yet proven, since {cause}."
        return Advice(text, "Review audits", review, for_reviewers=True)

    @property
    def _remedy(self) -> str:
        if self.task.pin_in_force:
            return "The task is pinned, so the router cannot make up for it."
        return "The backlog makes the router pay more for quality."


def summary_of(task_status: TaskStatus) -> Summary:
    return Summary(**vars(task_status))
