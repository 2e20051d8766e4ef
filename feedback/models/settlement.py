import struct

from django.db import models

from feedback.models.tagging import TagValue
from routing.models import LanguageModel, Task
from routing.models.links import LOOSE, caller_id, decision_key
from routing.models.record import Record

# The decisions that the console can list. Each kind has partial indexes, so a rare one is found as fast as any.
KINDS = {
    "complaint": models.Q(rating=False),
    "praise": models.Q(rating=True),
    "audited": models.Q(audit=True),
    "rejected": models.Q(reviewer=False) | models.Q(reviewer__isnull=True, judge=False),
    "failed": models.Q(failed=True),
    "excluded": models.Q(excluded=True),
}
# An answer's sums over its turn, by their names in the engine's rows, and what the steps before it cost.
TURN_COLUMNS = (
    "calls",
    "estimated_tokens",
    "billed_tokens",
    "cached_tokens",
    "written_tokens",
    "output_tokens",
    "steps_usd",
)
TURN_TOTALS = struct.Struct(f"<{len(TURN_COLUMNS)}d")
UNREVIEWED = models.Q(audit=True, answered=True, reviewer__isnull=True)


class Settlement(Record):
    """How a decision is counted in the rollups right now. Restating takes this out and puts its successor in."""

    decision = decision_key("settlement")
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    ordinal = models.BigIntegerField()  # Counts the task's turns from 0. The requests of one turn share it.
    created_at = models.DateTimeField()  # The decision's.
    audit = models.BooleanField()
    probe = models.BooleanField()  # Stays in the training sample for longer: audited or explored.
    lot = models.IntegerField(default=0)  # Random: its place in the review queue.

    model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)  # The one that answered.
    model_revision = models.IntegerField()
    predicted = models.FloatField()
    answered = models.BooleanField()  # False if a step, undelivered or excluded: it says nothing about quality.
    step = models.BooleanField(default=False)
    held = models.BooleanField(default=False)  # It may yet turn out to be a step, so nobody is asked for a verdict.
    failed = models.BooleanField()
    failed_models = models.JSONField(null=True)
    input_tokens = models.IntegerField()
    output_tokens = models.IntegerField(null=True)
    cached_tokens = models.IntegerField(default=0)
    cache_write_tokens = models.IntegerField(default=0)
    tokens_counted = models.BooleanField(default=False)  # By the model, and not estimated.
    turn_totals = models.BinaryField(null=True)  # Only for an answer that follows steps.
    cost_usd = models.FloatField()  # With its further calls. The expected cost until an outcome is reported.
    cost_reported = models.BooleanField()
    safe_model = models.ForeignKey(LanguageModel, null=True, related_name="+", **LOOSE)  # Null: counted by 0.1.0.
    safe_cost_usd = models.FloatField(default=0)
    judge_cost_usd = models.FloatField()
    trial_cost_usd = models.FloatField(default=0)
    stored_calls = models.JSONField(null=True)  # Each `FurtherCall` that the three costs above include.
    tag_value = models.ForeignKey(TagValue, null=True, related_name="+", **LOOSE)  # Of the task's report tag.
    packed_reading = models.BinaryField(null=True)  # Where drafts were read, or a reply was rejected before it.
    latency_ms = models.FloatField(null=True)
    first_token_ms = models.FloatField(null=True)

    waited = models.BooleanField()
    rating = models.BooleanField(null=True)
    reviewer = models.BooleanField(null=True)
    judge = models.BooleanField(null=True)
    judge_revision = models.IntegerField(default=0)  # The decision's, unless a later judge was asked.
    rater = caller_id()  # The user, or else the conversation.
    capped = models.BooleanField()  # That rater had reached the daily cap: neither rating nor silence counts.
    excluded = models.BooleanField()  # An operator set some or all of its feedback aside.

    # How many columns the rollups had when it was counted. It was never added to later ones, so it is not taken out.
    usage_columns = models.SmallIntegerField()
    evidence_columns = models.SmallIntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["task", "ordinal"], name="settlement_order"),
            models.Index(fields=["task", "created_at"], name="settlement_time"),
            models.Index(fields=["task", "ordinal"], condition=models.Q(probe=True), name="settlement_probes"),
            models.Index(
                fields=["task", "rater", "created_at"],
                condition=models.Q(rater__isnull=False, rating__isnull=False, capped=False),
                name="settlement_raters",
            ),
            models.Index(fields=["task", "lot", "created_at"], condition=UNREVIEWED, name="settlement_unreviewed"),
            models.Index(fields=["task", "model", "created_at"], name="settlement_model"),
            *(
                models.Index(
                    fields=["task", *by, "created_at"], condition=kind, name="_".join(["settlement", name, *by])
                )
                for name, kind in KINDS.items()
                for by in ([], ["model"])
            ),
        ]


class Progress(models.Model):
    """How far settling and learning have come for one task."""

    task = models.OneToOneField(Task, models.PROTECT, primary_key=True, related_name="progress")
    counted = models.BigIntegerField(default=0)
    routed = models.BigIntegerField(default=0)
    has_steps = models.BooleanField(default=False)
    waited_up_to = models.BigIntegerField(default=-1)  # The last ordinal whose feedback wait is over.
    revision = models.BigIntegerField(default=0)  # Grows whenever the task's rollups change.

    def __str__(self) -> str:
        return f"{self.task}: {self.counted}"
