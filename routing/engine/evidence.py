"""What each decision adds to the evidence about satisfaction, as sums that any period or model can be read from."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.inputs import NO_LABEL, Rows
from routing.engine.reporting import given_silence, human_verdict, judge_verdict, volunteered
from routing.engine.tally import Tally

# Nobody knows how likely a rating declared random was, so it weighs as much as an audit drawn at the default rate.
DECLARED_PROBABILITY = 0.05
HALF_DOUBTED = 0.04  # A target with this standard error counts half in the mean of the targets in force.

# Weighted sums over answered audits. `gap` is the verdict less the guess; a row is rated or else silent.
_SAMPLE = (
    "audits",
    "weight_squared",
    "rated_weight",
    "rated_gap",
    "rated_gap_squared",
    "silent_weight",
    "silent_gap",
    "silent_gap_squared",
    "silent_guess",
    "silent_guess_squared",
    "silent_guess_gap",
)
_HUMAN_SAMPLE = tuple(f"human_{name}" for name in _SAMPLE)
_JUDGE = ("judge_pass_weight", "judge_fail_weight", "passes", "false_passes", "fails", "false_fails")
_TRAFFIC = ("requests", "waited", "target", "predicted", "guess", "silent", "guess_in_silence", "declared")
_LATER = ("drawn", "target_error", "target_doubt", "doubted_target")


class Evidence(Tally):
    """Sums over all requests, over audits, over those that a person answered, and over the judge's record."""

    COLUMNS = (*_TRAFFIC, *_SAMPLE, *_HUMAN_SAMPLE, *_JUDGE, *_LATER)

    def without_judge(self) -> Evidence:
        """The same evidence as if the judge had said nothing."""
        kept = {name: self[name] for name in (*_TRAFFIC, *_HUMAN_SAMPLE, *_LATER)}
        return Evidence.of(**kept, **{name: self[f"human_{name}"] for name in _SAMPLE})


def guess(rows: Rows) -> Floats:
    """What a request counts as before audits: its rating, else what its silence implies, else its prediction."""
    rating = volunteered(rows)
    silence_speaks = rows.waited & ~rows.rating_is_random
    unrated = given_silence(rows.predicted, rows.complaint_rate * silence_speaks, rows.praise_rate * silence_speaks)
    return np.where(rating == NO_LABEL, unrated, rating)


def tally(rows: Rows) -> Evidence:
    """Each row's evidence, which depends on that row alone."""
    human, judge, guessed = human_verdict(rows), judge_verdict(rows), guess(rows)
    silent = volunteered(rows) == NO_LABEL
    drawn, by_human = rows.audit_probability > 0, human != NO_LABEL
    weight = _audit_weight(rows.ordinal, np.where(drawn, rows.audit_probability, DECLARED_PROBABILITY))
    human_sample = _sample(human, weight, guessed, rows)
    # Until the safe model has been measured, a target that follows it is a guess that should leave no debt or surplus.
    doubt = 1 - 1 / (1 + (rows.target_error / HALF_DOUBTED) ** 4)
    return Evidence.of(
        requests=np.ones(len(rows)),
        waited=rows.waited,
        target=rows.target,
        target_error=(1 - doubt) * rows.target_error,
        target_doubt=doubt,
        doubted_target=doubt * rows.target,
        drawn=drawn,
        predicted=rows.predicted,
        guess=guessed,
        silent=silent,
        guess_in_silence=silent * guessed,
        declared=by_human & ~(drawn & (rows.reviewer != NO_LABEL)),
        **dict(zip(_SAMPLE, _sample(np.where(by_human, human, judge), weight, guessed, rows), strict=True)),
        **dict(zip(_HUMAN_SAMPLE, human_sample, strict=True)),
        judge_pass_weight=weight * (~by_human & (judge == 1)),
        judge_fail_weight=weight * (~by_human & (judge == 0)),
        passes=by_human & (judge == 1),
        false_passes=(human == 0) & (judge == 1),
        fails=by_human & (judge == 0),
        false_fails=(human == 1) & (judge == 0),
    )


def _sample(verdict: Ints, weight: Floats, guessed: Floats, rows: Rows) -> tuple[Floats, ...]:
    answered = (verdict != NO_LABEL).astype(np.float64)
    weight, gap = weight * answered, verdict - guessed
    rated = weight * (volunteered(rows) != NO_LABEL)
    silent = weight - rated
    return (
        *(answered, weight**2),
        *(rated, rated * gap, rated * gap**2),
        *(silent, silent * gap, silent * gap**2),
        *(silent * guessed, silent * guessed**2, silent * guessed * gap),
    )


def _audit_weight(ordinal: Ints, probability: Floats) -> Floats:
    """One over its probability. Release 0.1.0 weighed a task's opening audits more, and they are in its rollups so."""
    opening = (ordinal < 1000) & (np.abs(probability - 0.195) < 1e-9)
    return np.where(opening, 3, 1) / probability
