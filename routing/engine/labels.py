"""What feedback says about each row, and how likely it was under a prediction."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats
from routing.engine.assessment import MIN_PAIRS
from routing.engine.inputs import NO_LABEL, Rows
from routing.engine.reporting import human_verdict, judge_verdict, volunteered


@dataclass(frozen=True, eq=False)
class Labels:
    """What is known of each row's satisfaction."""

    audited: Bools
    verdict: Floats  # Where audited; between 0 and 1 for a judge that is known to err.
    listened: Bools
    complaint: Bools
    praise: Bools

    @classmethod
    def of(cls, rows: Rows, listened: Bools | None = None) -> Labels:
        """Ratings count only on `listened` rows, where silence does too: by default, those that have waited."""
        human, judge = human_verdict(rows), judge_verdict(rows)
        paired = (human != NO_LABEL) & (judge != NO_LABEL)
        meaning = np.array([0.0, 1.0])
        if paired.sum() >= MIN_PAIRS:
            meaning = (np.bincount(judge[paired], human[paired], 2) + meaning) / (
                np.bincount(judge[paired], minlength=2) + 1
            )
        listened = (rows.waited if listened is None else listened) & ~(rows.rating_is_random | rows.capped)
        rating = volunteered(rows)
        return cls(
            audited=(human != NO_LABEL) | (judge != NO_LABEL) | rows.imported,
            verdict=np.where(rows.imported, rows.score, np.where(human != NO_LABEL, human, meaning[judge])),
            listened=listened,
            complaint=listened & (rating == 0),
            praise=listened & (rating == 1),
        )

    @property
    def known(self) -> Bools:
        return self.audited | self.complaint | self.praise

    def log_likelihood(self, predicted: Floats, complaint_rate: Floats, praise_rate: Floats) -> Floats:
        """How likely each row's labels were: its verdict, then its rating given what is known."""
        happy = np.where(self.audited, np.clip(self.verdict, 0.02, 0.98), predicted)
        complaint, praise = complaint_rate * (1 - happy), praise_rate * happy
        rating = np.where(self.complaint, complaint, np.where(self.praise, praise, 1 - complaint - praise))
        verdict = self.verdict * np.log(predicted + 1e-9) + (1 - self.verdict) * np.log(1 - predicted + 1e-9)
        return np.asarray(self.audited * verdict + self.listened * np.log(rating + 1e-9))
