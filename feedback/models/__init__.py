from feedback.models.alert import Alert, AlertKind, Severity
from feedback.models.channel import Channel
from feedback.models.delivery import Delivery, Event
from feedback.models.evaluation import PaidReply, PromptUpload
from feedback.models.example import Example
from feedback.models.exclusion import Exclusion
from feedback.models.feedback import Feedback, Signal, Source
from feedback.models.job import Job, Lease
from feedback.models.judge_call import JudgeCall, JudgeTrouble
from feedback.models.purpose import Purpose
from feedback.models.rollup import Cut, Rollup
from feedback.models.settlement import Progress, Settlement
from feedback.models.tagging import CountedTag, Tagging, TagValue
from feedback.models.trial import Trial

__all__ = [
    "Alert",
    "AlertKind",
    "Channel",
    "CountedTag",
    "Cut",
    "Delivery",
    "Event",
    "Example",
    "Exclusion",
    "Feedback",
    "Job",
    "JudgeCall",
    "JudgeTrouble",
    "Lease",
    "PaidReply",
    "Progress",
    "PromptUpload",
    "Purpose",
    "Rollup",
    "Settlement",
    "Severity",
    "Signal",
    "Source",
    "TagValue",
    "Tagging",
    "Trial",
]
