from enum import StrEnum


class Purpose(StrEnum):
    """Of a `FurtherCall` that served no request."""

    JUDGE = "judge"  # A verdict, on an audit or on a trial.
    TRIAL = "trial"
    EVALUATION = "evaluation"  # A reply or a verdict.
