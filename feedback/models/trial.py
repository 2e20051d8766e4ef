from django.db import models

from feedback.models.purpose import Purpose
from routing.engine.costs import Tokens
from routing.models import Decision, LanguageModel, Task
from routing.models.further_call import FurtherCall
from routing.models.links import LOOSE


class Trial(models.Model):
    """Another model's reply to a real request, which only the judge saw. The reply itself is not kept."""

    decision = models.ForeignKey(Decision, related_name="trials", **LOOSE)
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    model = models.ForeignKey(LanguageModel, related_name="+", **LOOSE)
    model_revision = models.IntegerField()
    judge_revision = models.IntegerField()
    called_at = models.DateTimeField()
    cost_usd = models.FloatField()  # The reply's and its verdict's. The most that they can cost, until `done`.
    stored_calls = models.JSONField(default=list)  # Once `done`: the `FurtherCall` of each that was paid for.
    was_draft = models.BooleanField(default=False)  # A cascade made the reply, and paid for it.
    done = models.BooleanField(default=False)
    satisfied = models.BooleanField(null=True)
    input_tokens = models.IntegerField(null=True)  # As the model counted them.
    output_tokens = models.IntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["decision", "model"], name="one_trial_of_a_model")]
        indexes = [models.Index(fields=["task", "called_at"], name="trial_time")]

    def __str__(self) -> str:
        return f"{self.decision_id}: {self.model_id}"

    def pay(self, model_id: int, tokens: Tokens, cost_usd: float, purpose: Purpose) -> None:
        if cost_usd or tokens.input:
            self.cost_usd += cost_usd
            self.stored_calls.append(FurtherCall(model_id, tokens, cost_usd, purpose.value).as_json())
