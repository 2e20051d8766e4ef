"""Satisfaction, its interval and the virtual queue, from summed evidence alone."""

from dataclasses import dataclass
from math import hypot, sqrt
from typing import Literal

import numpy as np

from routing.engine.evidence import Evidence

MIN_AUDITS = 30  # Fewer give no estimate.
MIN_PAIRS = 30  # Fewer cannot correct a judge.
NEGLIGIBLE_JUDGE = 0.01
Z_95 = 1.96
UNEVEN = 1.3  # The audits, over the plain sample that they are as good as.
STRATUM_PRIOR = 20.0  # A model's own audits outweigh the task's once it has this many.
SLOPE_PRIOR = 1.0  # Trusts the guesses' differences until the audits span enough of them to say otherwise.

Basis = Literal["none", "reviewers", "judge", "corrected_judge", "declared_random"]
EvidenceStatus = Literal["unverified", "holding", "at_risk", "breached"]


@dataclass(frozen=True)
class Assessment:
    """What the evidence supports. The estimate and its 95% interval are None under `MIN_AUDITS` answered audits."""

    answers: int = 0
    audits: int = 0
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    target: float | None = None  # The mean of the targets in force.
    target_error: float = 0.0  # Its standard error, where it follows the safe model.
    drawn: int = 0  # For audit, whether answered or not.
    predicted: float | None = None  # The mean of the predictions made with each decision.
    shortfall: float = 0.0  # The virtual queue: satisfied answers owed, or if negative, banked.
    standard_error: float = 0.5  # Of satisfaction.
    spread: float = 0.5  # The standard deviation of an audit about what was guessed.
    basis: Basis = "none"
    pairs: int = 0  # Answers with a verdict from both the judge and a person: of several judges, the fewest.
    agreement: float | None = None

    @property
    def backlog(self) -> float:
        return max(0.0, self.shortfall)

    @property
    def proven(self) -> bool:
        """Whether the whole interval is at or above target. An unchecked judge's errors are not in the interval."""
        reach = self.against_target
        return self.basis != "judge" and reach is not None and self.target is not None and reach[0] >= self.target

    @property
    def against_target(self) -> tuple[float, float] | None:
        """The interval to hold against the target: wider by the doubt in the target itself, where it has any."""
        if self.estimate is None or self.low is None or self.high is None:
            return None
        under, over = (hypot(end - self.estimate, Z_95 * self.target_error) for end in (self.low, self.high))
        return self.estimate - under, self.estimate + over


def assess(evidence: Evidence) -> Assessment:
    """Correct the guesses by the audits' residuals. `evidence` has a row for each model that served.

    Where the judge was replaced, it has such rows for each judge, since each is corrected by its own record.
    """
    by_judge = evidence.values.reshape((1,) * (3 - evidence.values.ndim) + evidence.values.shape)
    strata = Evidence(by_judge.sum(axis=0))
    judges = [dict(zip(Evidence.COLUMNS, sums, strict=True)) for sums in by_judge.sum(axis=1).tolist()]
    total: dict[str, float] = dict(zip(Evidence.COLUMNS, strata.total().values.tolist(), strict=True))
    # Sums that were added and taken away again leave rounding dust.
    requests, audits, pairs = round(total["requests"]), round(total["audits"]), _pairs(total)
    if requests <= 0:
        return Assessment()
    satisfaction, error, spread = total["guess"] / requests, 0.5, 0.5
    low = high = None
    if audits > 0:
        satisfaction, error, spread = _audited(strata, total, judges)
    if audits >= MIN_AUDITS:
        low, high = _interval(satisfaction, error)
    fewest_pairs = min((_pairs(judge) for judge in judges if _matters(judge, total)), default=pairs)
    trusted = max(requests - total["target_doubt"], 1e-9)
    target = (total["target"] - total["doubted_target"]) / trusted
    return Assessment(
        answers=requests,
        audits=audits,
        estimate=None if low is None else satisfaction,
        low=low,
        high=high,
        target=target,
        target_error=total["target_error"] / trusted,
        drawn=round(total["drawn"]),
        predicted=total["predicted"] / requests,
        shortfall=(target - satisfaction) * requests,
        standard_error=error,
        spread=spread,
        basis=_basis(total, fewest_pairs),
        pairs=fewest_pairs,
        agreement=1 - round(total["false_passes"] + total["false_fails"]) / pairs if pairs > 0 else None,
    )


def status_of(assessment: Assessment, target: float) -> EvidenceStatus:
    """Say no more than the evidence does.

    >>> status_of(Assessment(estimate=0.73, low=0.70, high=0.76), 0.75)
    'at_risk'
    """
    if assessment.estimate is None or assessment.against_target is None:
        return "unverified"
    if assessment.estimate >= target:
        return "holding"
    return "at_risk" if assessment.against_target[1] >= target else "breached"


def _audited(strata: Evidence, total: dict[str, float], judges: list[dict[str, float]]) -> tuple[float, float, float]:
    """Satisfaction, its standard error and the spread, by a regression estimator over the audit sample."""
    requests, audits = total["requests"], total["audits"]
    weight = total["rated_weight"] + total["silent_weight"]
    unit = total["weight_squared"] / weight  # The weight of one effective audit.
    silent_gaps, silent_squares = _silent_gaps(strata, total, unit)
    rated_gap = total["rated_gap"] / (total["rated_weight"] + unit)
    rated_squares = total["rated_gap_squared"] - rated_gap * total["rated_gap"]
    satisfaction = (total["guess"] + silent_gaps + rated_gap * (requests - total["silent"])) / requests
    # Half a surprise is added so that a run of unanimous audits does not claim certainty. Where weights are very
    # uneven a few audits carry the spread, and those that missed the failures underrate it, so more is added.
    surprises = 0.5 + min(max(unit * audits / weight - UNEVEN, 0), 1)
    spread = (max(silent_squares + rated_squares, 0) + surprises * unit) / weight
    variance = spread * unit / weight * max(1 - audits / requests, 0.05)
    shift, judge_variance = np.sum([_judge_correction(judge, weight, audits) for judge in judges], axis=0).tolist()
    return min(max(satisfaction + shift, 0.0), 1.0), sqrt(variance + judge_variance), sqrt(spread)


def _silent_gaps(strata: Evidence, total: dict[str, float], unit: float) -> tuple[float, float]:
    """How far the guesses about silent users are out in all, and the audits' squared residuals about that."""
    weight = total["silent_weight"]
    if weight < 1e-6:
        return 0.0, 0.0
    weights, gaps, guesses = strata["silent_weight"], strata["silent_gap"], strata["silent_guess"]
    mean_gap, mean_guess = total["silent_gap"] / weight, total["silent_guess"] / weight
    # Where the guesses vary more than the verdicts bear out, the gap falls as the guess rises.
    variation = total["silent_guess_squared"] - weight * mean_guess**2
    covariation = total["silent_guess_gap"] - weight * mean_guess * mean_gap
    slope = min(max(covariation / (variation + SLOPE_PRIOR * unit), -1.0), 0.5)
    level = mean_gap - slope * mean_guess
    left = gaps - level * weights - slope * guesses
    own = left / (weights + STRATUM_PRIOR * unit)
    silent = strata["silent"]
    level -= float(own @ weights) / weight
    squares = total["silent_gap_squared"] - weight * mean_gap**2 - 2 * slope * covariation + slope**2 * variation
    return level * total["silent"] + slope * total["guess_in_silence"] + float(own @ silent), squares


def _pairs(sums: dict[str, float]) -> int:
    return round(sums["passes"] + sums["fails"])


def _matters(judge: dict[str, float], total: dict[str, float]) -> bool:
    """Whether enough of the estimate rests on this judge alone for its errors to move it."""
    alone = judge["judge_pass_weight"] + judge["judge_fail_weight"]
    return alone > NEGLIGIBLE_JUDGE * (total["rated_weight"] + total["silent_weight"]) + 1e-6


def _judge_correction(total: dict[str, float], weight: float, audits: float) -> tuple[float, float]:
    """What people would change in the verdicts that only the judge gave, and the variance of that."""
    if _pairs(total) < MIN_PAIRS:
        return 0.0, 0.0
    shift = variance = 0.0
    for sign, alone, paired, wrong in (
        (-1, total["judge_pass_weight"] / weight, total["passes"], total["false_passes"]),
        (+1, total["judge_fail_weight"] / weight, total["fails"], total["false_fails"]),
    ):
        shift += sign * alone * wrong / max(paired, 1)
        rate = (wrong + 0.5) / (paired + 1)
        variance += rate * (1 - rate) * alone * (alone / max(paired, 1) + 1 / audits)
    return shift, variance


def _interval(estimate: float, error: float) -> tuple[float, float]:
    """Wilson's interval, for the plain sample that would be as precise. It leans away from 0 and 1."""
    spread = max(estimate * (1 - estimate), error)  # At 0 or 1 no plain sample has any error.
    return wilson(estimate, Z_95**2 * error**2 / spread, spread)


def wilson(estimate: float, pull: float, variance: float) -> tuple[float, float]:
    """At 95%. `pull` is the square of `Z_95` over the sample's size, and `variance` that of one of its members."""
    centre = (estimate + pull / 2) / (1 + pull)
    half = sqrt(pull * variance + pull**2 / 4) / (1 + pull)
    return float(np.clip(centre - half, 0, estimate)), float(np.clip(centre + half, estimate, 1))


def _basis(total: dict[str, float], pairs: int) -> Basis:
    audits, human = round(total["audits"]), round(total["human_audits"])
    if audits <= 0:
        return "none"
    if audits > human:
        return "corrected_judge" if pairs >= MIN_PAIRS else "judge"
    return "declared_random" if round(total["declared"]) > 0 else "reviewers"
