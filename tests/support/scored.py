"""Trials and examples whose verdicts are given."""

from feedback.models import Example, Trial
from feedback.settling.marking import mark_for_settling
from feedback.settling.settle import settle
from routing import clock
from routing.engine.costs import Tokens
from routing.models import Decision
from routing.models.further_call import FurtherCall


def tried(decisions, model, satisfied, cost_usd=0.001):
    """Finished and settled trials, of which the first `satisfied` passed."""
    same = {"model": model, "model_revision": model.revision, "called_at": clock.now(), "cost_usd": cost_usd}
    same |= {"judge_revision": decisions[0].judge_revision, "done": True, "input_tokens": 100, "output_tokens": 100}
    same["stored_calls"] = [FurtherCall(model.pk, Tokens(100, 100), cost_usd, "trial").as_json()]
    Trial.objects.bulk_create(
        Trial(decision=each, task=each.task, satisfied=at < satisfied, **same) for at, each in enumerate(decisions)
    )
    mark_for_settling(Decision.objects.filter(pk__in=[each.pk for each in decisions]))
    settle()


def imported(task, model, satisfied, count):
    same = {"task": task, "model": model, "model_revision": model.revision, "created_at": clock.now(), "ordinal": 0}
    same |= {"word_counts": b"", "word_format": 1, "input_tokens": 100, "output_tokens": 100}
    Example.objects.bulk_create(Example(prompt_digest=str(at), score=at < satisfied, **same) for at in range(count))
