"""The likelihood of audits, ratings and silence, given each row's satisfaction and the reporting rates."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats
from routing.engine.inputs import Rows
from routing.engine.labels import Labels
from routing.engine.regression import Design, Prior, sigmoid
from routing.engine.reporting import given_silence

RATE_MEAN = -2.5
CALIBRATION_PRIOR = 20  # Audits.

# The log odds of each rate are linear in four circumstances, with these priors. The first is the settled rate itself.
_CIRCUMSTANCES = {
    "always": (RATE_MEAN, 1.5),
    "before the last change in reporting": (0.0, 1.0),
    "still waiting for feedback": (0.0, 0.7),
    "the log of the share of that wait that has passed": (0.5, 0.4),
}
RATE_TERMS = 2 * len(_CIRCUMSTANCES)


def rate_prior() -> Prior:
    mean, sd = np.repeat(list(_CIRCUMSTANCES.values()), 2, axis=0).T
    return Prior(mean, np.diag(sd**-2))


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A point is the predictor's coefficients, flattened, then a complaint and a praise term per circumstance."""

    design: Design
    labels: Labels
    weight: Floats
    circumstances: Floats  # [circumstances, rows]
    live: Bools

    @classmethod
    def of(cls, design: Design, rows: Rows, weight: Floats, reporting_changed_at: int) -> Likelihood:
        """Ratings that beat the feedback wait teach at once: their rows get lower rates, which rise with age."""
        last_waited, newest = rows.ordinal[rows.waited].max(initial=-1), rows.ordinal.max(initial=0)
        waiting = rows.ordinal > last_waited
        age = np.minimum((newest + 1 - rows.ordinal) / max(newest - last_waited, 1), 1)
        circumstances = np.array([np.ones(len(rows)), rows.ordinal < reporting_changed_at, waiting, np.log(age)])
        return cls(design, Labels.of(rows, rows.waited | waiting), weight, circumstances, ~rows.example)

    def score(self, point: Floats, information: Floats) -> Floats:
        """Return the gradient at `point`, and add the expected information to `information`."""
        labels, weight, (p, r0, r1) = self.labels, self.weight, self._chances(point)
        silent = given_silence(p, r0, r1)
        happy = np.where(labels.audited, labels.verdict, np.where(labels.known, labels.praise, silent))
        # Information is what full labels would give, less what silence hides.
        hidden = weight * ~labels.audited * (1 - r0 * (1 - p) - r1 * p) * silent * (1 - silent)
        self.design.add_information(information, np.maximum(weight * p * (1 - p) - hidden, 0))
        lean = (self.circumstances[:, None] * np.array([r0, -r1])).reshape(RATE_TERMS, -1)
        hidden_lean, rates = lean * hidden, information[-RATE_TERMS:, -RATE_TERMS:]
        cross = self.design.sums(hidden_lean)
        information[-RATE_TERMS:, :-RATE_TERMS] -= cross
        information[:-RATE_TERMS, -RATE_TERMS:] -= cross.T
        rates -= hidden_lean @ lean.T
        for kind, full in enumerate([(1 - p) * r0 * (1 - r0), p * r1 * (1 - r1)]):
            rates[kind::2, kind::2] += self.circumstances * (weight * full) @ self.circumstances.T
        surprises = np.array([labels.complaint - r0 * (1 - happy), labels.praise - r1 * happy]) * weight
        return np.append(self.design.sums(weight * (happy - p)), self.circumstances @ surprises.T)

    def calibration(self, point: Floats) -> tuple[float, Floats]:
        """The shift of log odds that leaves the audits no mean residual, and the rates' factors that go with it.

        Without it, thousands of ratings outvote the audits wherever the prior or the model of reporting is a bit off.
        """
        labels, (p, r0, r1) = self.labels, self._chances(point)
        weight = self.weight * labels.audited * self.live
        guessed = np.where(labels.complaint | labels.praise, labels.praise, given_silence(p, r0, r1))
        gap = weight @ (labels.verdict - guessed) / (weight.sum() + CALIBRATION_PRIOR)
        if gap == 0:
            return 0.0, np.ones(2)
        shift = min(max(gap / max(np.mean(p * (1 - p)), 1e-3), -1), 1)
        shifted = p / (p + (1 - p) * np.exp(-shift))
        before, after = p.mean(), shifted.mean()
        return float(shift), np.array([(1 - before) / (1 - after), before / after])

    def _chances(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's chance of satisfying, and its complaint and praise rates."""
        p = sigmoid(self.design.predict(point[:-RATE_TERMS].reshape(self.design.shape)).astype(np.float64))
        r0, r1 = sigmoid(point[-RATE_TERMS:].reshape(-1, 2).T @ self.circumstances) * self.labels.listened
        return p, r0, r1
