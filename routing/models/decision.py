import struct
from typing import NamedTuple
from uuid import UUID

from django.db import models

from routing.models.api_key import ApiKey
from routing.models.language_model import LanguageModel
from routing.models.links import LOOSE, caller_id, decision_key
from routing.models.record import Record
from routing.models.task import Task

CANDIDATE = struct.Struct("<IIff")


class Reason(models.TextChoices):
    BEST_VALUE = "best_value"
    EXPLORED = "explored"
    UNVERIFIED = "unverified"
    TOOL_LOOP = "tool_loop"
    REGENERATED = "regenerated"
    PINNED = "pinned"
    CONTROL = "control"
    LEARNER_FAULT = "learner_fault"


class Candidate(NamedTuple):
    model_id: int
    revision: int
    predicted: float
    cost_usd: float


def unpack_candidates(packed: bytes | memoryview) -> list[Candidate]:
    return [Candidate(*fields) for fields in CANDIDATE.iter_unpack(packed)]


class Decision(Record):
    """What the router chose and all that it knew at that moment. Only erasure ever changes one."""

    id = models.UUIDField(primary_key=True)
    created_at = models.DateTimeField()
    task = models.ForeignKey(Task, related_name="decisions", **LOOSE)
    key = models.ForeignKey(ApiKey, null=True, related_name="+", **LOOSE)
    reference = caller_id()
    conversation = caller_id()
    user = caller_id()
    regenerates = models.UUIDField(null=True)
    allow = models.JSONField(null=True)  # Model ids, when the request limited them.
    input_tokens = models.IntegerField()
    word_counts = models.BinaryField()
    erased = models.BooleanField(default=False)

    model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)
    proposed_model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)  # The router's own choice.
    reason = models.CharField(max_length=20, choices=Reason)
    routed = models.BooleanField()  # False in the control group.
    probability = models.FloatField()
    audit = models.BooleanField()
    audit_probability = models.FloatField()
    packed_candidates = models.BinaryField()
    difficulty = models.FloatField()  # The pool's mean predicted chance of failing.
    safe_cost_usd = models.FloatField()  # What the safe model was expected to cost.

    target = models.FloatField()
    ratings_are_random = models.BooleanField()
    judge_revision = models.IntegerField()
    silent_at = models.DateTimeField()  # When the feedback wait ends.
    backlog = models.FloatField()
    price = models.FloatField()
    complaint_rate = models.FloatField()
    praise_rate = models.FloatField()
    snapshot_version = models.BigIntegerField()

    class Meta:
        indexes = [
            models.Index(fields=[name], condition=models.Q(**{f"{name}__isnull": False}), name=f"decision_{name}")
            for name in ("reference", "conversation", "user")
        ]

    @property
    def candidates(self) -> list[Candidate]:
        """The chosen model, then its fallbacks in order."""
        return unpack_candidates(self.packed_candidates)

    @property
    def explored(self) -> bool:
        return self.reason == Reason.EXPLORED

    @property
    def to_settle(self) -> UUID:
        return self.id


class Outcome(Record):
    """How the call went. A second report replaces the first."""

    decision = decision_key("outcome")
    reported_at = models.DateTimeField()
    model = models.ForeignKey(LanguageModel, null=True, related_name="+", **LOOSE)  # Null: the chosen model.
    failed = models.BooleanField(default=False)
    abandoned = models.BooleanField(default=False)  # The client left or erred: it counts against nobody.
    failed_models = models.JSONField(null=True)  # Ids of the models that were tried first and failed.
    input_tokens = models.IntegerField()
    output_tokens = models.IntegerField()
    cached_tokens = models.IntegerField(default=0)
    usage_estimated = models.BooleanField(default=False)
    cost_usd = models.FloatField(null=True)  # Null: reported while the decision could not be read.
    latency_ms = models.FloatField(null=True)
    first_token_ms = models.FloatField(null=True)

    @property
    def to_settle(self) -> UUID:
        return self.decision_id


class StoredText(Record):
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    created_at = models.DateTimeField()
    text = models.TextField()

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["task", "created_at"], name="%(class)s_age")]


class PromptText(StoredText):
    decision = decision_key("prompt_text")


class ResponseText(StoredText):
    decision = decision_key("response_text")
