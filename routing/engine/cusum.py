"""Page's CUSUM over feedback, against what was predicted when each decision was made."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats
from routing.engine.inputs import Rows
from routing.engine.labels import Labels

QUALITY_DROP = 0.75  # The test is keenest for a model that keeps this share of its good answers.
TOLERATED_DROP = 0.98  # A predictor is never exact.
REPORTING_FACTORS = (0.5, 2.0)
MAX_RATE = 0.99


@dataclass(frozen=True)
class Peak:
    """The stretch of rows that speaks most for a change, and the log of the likelihood ratio over it."""

    evidence: float = 0.0
    start: int = 0


def peak(log_ratios: Floats) -> Peak:
    """The highest that the CUSUM has been. It is the same however often it was looked at on the way.

    >>> peak(np.array([1.0, -2.0, 2.0, 1.0, -1.0]))
    Peak(evidence=3.0, start=2)
    """
    sums = np.append(0, log_ratios.cumsum())
    heights = sums - np.minimum.accumulate(sums)
    end = int(heights.argmax())
    return Peak(float(heights[end]), int(sums[: end + 1].argmin()))


def quality_log_ratios(rows: Rows, labels: Labels) -> Floats:
    """For each row, how much better a drop in quality explains its feedback than the prediction does."""
    kept = np.array([[TOLERATED_DROP], [QUALITY_DROP]])
    healthy, degraded = labels.log_likelihood(kept * rows.predicted, rows.complaint_rate, rows.praise_rate)
    return np.asarray(degraded - healthy)


def reporting_log_ratios(rows: Rows, labels: Labels) -> Floats:
    """The same for users who report less or more than they did: a row for each of `REPORTING_FACTORS`."""
    factors = np.array([1, *REPORTING_FACTORS])[:, None]
    complaint, praise = (np.minimum(factors * rate, MAX_RATE) for rate in (rows.complaint_rate, rows.praise_rate))
    likelihoods = labels.log_likelihood(rows.predicted, complaint, praise)
    return np.asarray(likelihoods[1:] - likelihoods[0])
