from django.db import models

from routing.models import LanguageModel, Task
from routing.models.links import LOOSE


class Example(models.Model):
    """A scored reply from a file. Only the word counts of its prompt are kept, and none of its text."""

    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)
    model_revision = models.IntegerField()
    prompt_digest = models.CharField(max_length=64)  # A later score for the same prompt and model replaces this one.
    created_at = models.DateTimeField()
    ordinal = models.BigIntegerField()  # The task's count of turns at that time.
    score = models.FloatField()
    model_labelled = models.BooleanField(default=False)  # The task's judge gave the score.
    word_counts = models.BinaryField()
    word_format = models.SmallIntegerField()
    repeated = models.FloatField(default=0)  # As in `Decision`.
    input_tokens = models.FloatField()  # The router's estimate.
    billed_tokens = models.FloatField(null=True)  # The input as the model counted it.
    cached_tokens = models.FloatField(default=0)
    cache_write_tokens = models.FloatField(default=0)
    output_tokens = models.FloatField()
    answer_digest = models.BigIntegerField(null=True)  # The same for the models that agreed on this prompt.
    confidence = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task", "prompt_digest", "model"], name="one_example_of_a_model")
        ]

    def __str__(self) -> str:
        return f"{self.prompt_digest}: {self.model_id}"
