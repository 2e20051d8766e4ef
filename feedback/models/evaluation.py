from django.db import models

from routing.engine.costs import Tokens
from routing.models import LanguageModel, Task
from routing.models.links import LOOSE


class PaidReply(models.Model):
    """A reply that an evaluation has paid for, kept so that a later run need not pay for it again."""

    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)
    model_revision = models.IntegerField()
    prompt_digest = models.CharField(max_length=64)
    created_at = models.DateTimeField()
    text = models.TextField(null=True)  # noqa: DJ001  A reply may be empty. None: its text is no longer kept.
    cut_at = models.IntegerField(null=True)  # The limit on its tokens, if it ran into that.
    input_tokens = models.FloatField()
    output_tokens = models.FloatField()
    cached_tokens = models.FloatField()
    cache_write_tokens = models.FloatField()
    satisfied = models.BooleanField(null=True)
    judge_digest = models.CharField(max_length=64, blank=True)  # Of the judge and rubric that gave the verdict.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "prompt_digest", "model"], name="one_paid_reply")]
        indexes = [models.Index(fields=["task", "created_at"], name="paid_reply_time")]

    def __str__(self) -> str:
        return f"{self.prompt_digest}: {self.model_id}"

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.input_tokens, self.output_tokens, self.cached_tokens, self.cache_write_tokens)


class PromptUpload(models.Model):
    """Prompts that an operator gave the console to evaluate, and how far that has come."""

    class State(models.TextChoices):
        READY = "ready"  # Nothing is spent until an operator starts it, or starts it again.
        RUNNING = "running"
        STOPPING = "stopping"
        DONE = "done"

    task = models.OneToOneField(Task, related_name="+", **LOOSE)
    file_name = models.CharField(max_length=255)
    prompts = models.TextField(blank=True)  # As JSON. Emptied once it is done.
    created_at = models.DateTimeField()
    state = models.CharField(max_length=10, choices=State, default=State.READY)
    leased_until = models.DateTimeField(null=True)
    turn = models.IntegerField(default=0)  # Rises whenever a worker takes it up.
    max_tokens = models.IntegerField(default=0)
    cap_usd = models.FloatField(default=0)
    spent_usd = models.FloatField(default=0)  # With the most that the calls under way can cost.
    replies = models.IntegerField(default=0)
    replies_done = models.IntegerField(default=0)
    notes = models.TextField(blank=True)  # How the last run went, a sentence a line.

    def __str__(self) -> str:
        return self.file_name

    @property
    def under_way(self) -> bool:
        return self.state in (self.State.RUNNING, self.State.STOPPING)
