from feedback.models.alert import Alert, AlertKind, Severity
from feedback.models.feedback import Feedback, Signal, Source
from feedback.models.job import Job
from feedback.models.rollup import Cut, KeySpend, Rollup
from feedback.models.settlement import Progress, Settlement

__all__ = [
    "Alert",
    "AlertKind",
    "Cut",
    "Feedback",
    "Job",
    "KeySpend",
    "Progress",
    "Rollup",
    "Settlement",
    "Severity",
    "Signal",
    "Source",
]
