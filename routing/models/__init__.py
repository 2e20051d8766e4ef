from routing.models.api_key import ApiKey, Scope
from routing.models.binding import Binding
from routing.models.call_error import CallError
from routing.models.change import Change
from routing.models.decision import Candidate, Decision, Outcome, PromptText, Reason, ResponseText, TrialRequest
from routing.models.erasure import Erasure
from routing.models.key_spend import KeySpend
from routing.models.language_model import LanguageModel
from routing.models.set_aside import SetAside
from routing.models.snapshot import Predictor, Snapshot
from routing.models.task import StoreText, Task
from routing.models.unlogged import Unlogged
from routing.models.unsettled import Unsettled

__all__ = [
    "ApiKey",
    "Binding",
    "CallError",
    "Candidate",
    "Change",
    "Decision",
    "Erasure",
    "KeySpend",
    "LanguageModel",
    "Outcome",
    "Predictor",
    "PromptText",
    "Reason",
    "ResponseText",
    "Scope",
    "SetAside",
    "Snapshot",
    "StoreText",
    "Task",
    "TrialRequest",
    "Unlogged",
    "Unsettled",
]
