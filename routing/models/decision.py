import struct
from typing import NamedTuple
from uuid import UUID

from django.db import models

from routing.engine.costs import Tokens
from routing.models.api_key import ApiKey
from routing.models.further_call import FurtherCall
from routing.models.language_model import LanguageModel
from routing.models.links import LOOSE, caller_id, decision_key
from routing.models.reading import Reading
from routing.models.record import Record
from routing.models.task import Task
from routing.prompts.messages import Message, transcript

CANDIDATE = struct.Struct("<IIff")
SAFE_RATES = struct.Struct("<5f")


class SafeRates(NamedTuple):
    """How the safe model was expected to differ from the chosen one. With the outcome, that gives its cost."""

    calls: float = 1  # This and the next two are over the chosen model's; these two are for one call.
    input: float = 1
    output: float = 1
    cached: float = 0  # This and the next are shares of its input.
    written: float = 0


class Reason(models.TextChoices):
    BEST_VALUE = "best_value"
    EXPLORED = "explored"
    UNPROVEN = "unproven"
    UNVERIFIED = "unverified"
    TOOL_LOOP = "tool_loop"
    BOUND = "bound"
    REPLACEMENT = "replacement"
    REGENERATED = "regenerated"
    PINNED = "pinned"
    CONTROL = "control"
    LEARNER_FAULT = "learner_fault"


class Candidate(NamedTuple):
    model_id: int
    revision: int
    predicted: float
    cost_usd: float  # Of the whole turn.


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
    tags = models.JSONField(null=True)  # The application's labels, by name.
    regenerates = models.UUIDField(null=True)
    continues = models.UUIDField(null=True)  # The step whose tool calls this request answers.
    # Where it `continues` a reply that the application rejected: the ids of the models that have had the request.
    passed_over = models.JSONField(null=True)
    turn = models.UUIDField(null=True)  # The first request of its tool loop, if that is another.
    allow = models.JSONField(null=True)  # Model ids, when the request limited them.
    input_tokens = models.IntegerField()
    opening_tokens = models.IntegerField(null=True)  # The `input_tokens` of that first request.
    repeated = models.FloatField(default=0)  # The share of those that earlier requests began with too.
    moved = models.BooleanField(default=False)  # Its conversation was on another model, whose cache is lost.
    word_counts = models.BinaryField()
    word_format = models.SmallIntegerField(default=1)
    older_word_counts = models.BinaryField(null=True)  # For as long as the task's predictor reads an older format.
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
    expected_calls = models.FloatField(default=1)  # In the chosen model's turn.
    safe_model = models.ForeignKey(LanguageModel, null=True, related_name="+", **LOOSE)  # Null: spooled by 0.1.0.
    safe_cost_usd = models.FloatField()  # What it was expected to cost, for the whole turn.
    packed_safe_rates = models.BinaryField(null=True)

    target = models.FloatField()
    target_error = models.FloatField(default=0)  # Where the target follows the safe model: its standard error.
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
            models.Index(fields=[name, *by], condition=models.Q(**{f"{name}__isnull": False}), name=f"decision_{name}")
            for name, by in (*((name, ["created_at"]) for name in ("reference", "conversation", "user")), ("turn", []))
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
    abandoned = models.BooleanField(default=False)  # The client left or erred.
    called_tools = models.BooleanField(null=True)  # Null: the application made the call, and did not say.
    failed_models = models.JSONField(null=True)  # Ids of the models that were tried first and failed.
    input_tokens = models.IntegerField()
    output_tokens = models.IntegerField()
    cached_tokens = models.IntegerField(default=0)
    cache_write_tokens = models.IntegerField(default=0)
    cache_write_lifetimes = models.JSONField(null=True)  # Parts of the writes, such as {"1h": 2000}.
    usage_estimated = models.BooleanField(default=False)
    cost_usd = models.FloatField(null=True)  # Null: reported while the decision could not be read.
    stored_further_calls = models.JSONField(null=True)  # The tokens and the cost above leave these out.
    packed_reading = models.BinaryField(null=True)
    latency_ms = models.FloatField(null=True)
    first_token_ms = models.FloatField(null=True)

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.input_tokens, self.output_tokens, self.cached_tokens, self.cache_write_tokens)

    @property
    def further_calls(self) -> list[FurtherCall]:
        return [FurtherCall.from_json(each) for each in self.stored_further_calls or ()]

    @property
    def reading(self) -> Reading | None:
        return Reading.unpacked(self.packed_reading) if self.packed_reading else None

    @property
    def further_usd(self) -> float:
        return sum(call.cost_usd for call in self.further_calls)

    @property
    def stopped(self) -> bool:
        """The client left a stream that had begun. What it had by then was its answer."""
        return self.abandoned and self.first_token_ms is not None

    @property
    def delivered(self) -> bool:
        return not self.failed and (not self.abandoned or self.stopped)

    @property
    def to_settle(self) -> UUID:
        return self.decision_id


class StoredText(Record):
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    created_at = models.DateTimeField()

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["task", "created_at"], name="%(class)s_age")]


class PromptText(StoredText):
    decision = decision_key("prompt_text")
    stored_messages = models.JSONField()
    question = models.TextField(default="")  # The part of them that the user asked, where that is known.

    @property
    def messages(self) -> list[Message]:
        return [Message.from_json(each) for each in self.stored_messages]

    @property
    def transcript(self) -> str:
        return transcript(self.messages)


class ResponseText(StoredText):
    decision = decision_key("response_text")
    text = models.TextField()
    drafts = models.JSONField(null=True)  # Pairs of a model's id and its text, for those that were not delivered.
    judge_reason = models.TextField(default="")


class TrialRequest(StoredText):
    """A request as the gateway got it, kept until other models have been tried on it."""

    decision = decision_key("trial_request")
    body = models.BinaryField()  # JSON, which may hold characters that a database refuses in text.
    protocol = models.CharField(max_length=20, default="chat")
    headers = models.JSONField(null=True)  # Those of the protocol that the client sent.
    model_ids = models.JSONField()
    draft_model_id = models.BigIntegerField(null=True)  # Its replaced draft is to be judged too.
