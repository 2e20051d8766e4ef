"""How users report: a complaint with chance r0 when unhappy, praise with chance r1 when happy, else silence."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.inputs import NO_LABEL, Rows


def given_silence(predicted: Floats, complaint_rate: Floats, praise_rate: Floats) -> Floats:
    """The chance that a user who said nothing was satisfied.

    >>> given_silence(np.array([0.5]), np.array([0.75]), np.array([0.0]))
    array([0.8])
    """
    happy = predicted * (1 - praise_rate)
    return happy / np.maximum(happy + (1 - predicted) * (1 - complaint_rate), 1e-12)


def volunteered(rows: Rows) -> Ints:
    """The ratings that users chose to give. One declared random is an audit instead."""
    return np.where(rows.rating_is_random, NO_LABEL, rows.rating)


def human_verdict(rows: Rows) -> Ints:
    """Each row's unbiased verdict from a person: a reviewer's on a drawn row, or else a rating declared random."""
    reviewed = (rows.reviewer != NO_LABEL) & (rows.audit_probability > 0)
    return np.where(reviewed, rows.reviewer, np.where(rows.rating_is_random, rows.rating, NO_LABEL))


def judge_verdict(rows: Rows) -> Ints:
    return np.where(rows.audit_probability > 0, rows.judge, NO_LABEL)


def information(satisfaction: float, complaint_rate: float, praise_rate: float) -> float:
    """What listening for a rating teaches, as a share of what a label would.

    >>> round(information(0.7, 0.4, 0.05), 2), information(0.7, 0, 0)
    (0.33, 0.0)
    """
    silence = 1 - complaint_rate * (1 - satisfaction) - praise_rate * satisfaction
    return 1 - (1 - complaint_rate) * (1 - praise_rate) / max(silence, 1e-12)
