"""Which request is tried next. It waits for the verdict on its own answer, so audits have first call on the cap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from uuid import UUID

import orjson
from django.db import transaction
from django.db.models import Q, QuerySet

from feedback.judge.daily_cap import has_room
from feedback.judge.worst_case import most_usd
from feedback.leases import LEARN, wake
from feedback.models import Trial
from routing import clock
from routing.engine.costs import Tokens
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Decision, LanguageModel, Task, TrialRequest
from routing.upstream.client import Call
from routing.upstream.protocols import PROTOCOLS
from routing.verdicts.questions import Material

WAITS_FOR = timedelta(hours=6)
REPLY_TOKENS = (1024, 16_384)
USUAL_LIMIT = 4096  # Where the application names none. Some endpoints refuse a higher one.
REPLIES_PER_CAP = 50  # A small cap gets a shorter limit, or the room held for a few replies would use it up.


@dataclass(frozen=True)
class Attempt:
    """One model's part in a round. The cap holds room for its reply."""

    trial: Trial
    model: LanguageModel
    call: Call
    shortened: bool  # Its limit on the reply's length is ours, and not the application's.


@dataclass(frozen=True)
class Round:
    decision_id: UUID
    input_tokens: int
    served: Material
    served_verdict: bool | None
    attempts: list[Attempt]
    drafts: list[tuple[Trial, str]]  # A cascade's replaced draft needs only its verdict.

    @property
    def trials(self) -> list[Trial]:
        return [*(attempt.trial for attempt in self.attempts), *(trial for trial, _ in self.drafts)]


def discard_dead() -> None:
    """Requests that can no longer be tried. They hold users' text, so none is kept for nothing."""
    tasks = Task.objects.filter(pk__in=TrialRequest.objects.values("task"))
    stopped = [task.pk for task in tasks if task.retired or not task.judges_unseen_replies]
    dead = Q(task__in=stopped) | Q(created_at__lt=clock.now() - WAITS_FOR) | Q(decision__settlement__answered=False)
    if task_of := dict(TrialRequest.objects.filter(dead).values_list("pk", "task")):
        TrialRequest.objects.filter(pk__in=bulk.among(task_of)).delete()
        wake([LEARN], set(task_of.values()))  # It draws no more while many are waiting.


def due_requests(task: Task) -> QuerySet[TrialRequest]:
    judged = TrialRequest.objects.filter(task=task, decision__settlement__judge__isnull=False)
    kept = judged.filter(decision__prompt_text__isnull=False, decision__response_text__isnull=False)
    return kept.order_by("created_at")


@transaction.atomic
def claim_next(task: Task, usable: Mapping[int, LanguageModel]) -> Round | None:
    """Take the oldest request, for those of its models that are `usable`. None if none is due, or the cap is spent."""
    # Two workers can get here with the same request, or with the last of the cap. The task's row orders them.
    current, now = Task.objects.select_for_update(no_key=True).get(pk=task.pk), clock.now()
    request = due_requests(task).first()
    if request is None or not current.judges_unseen_replies or current.judge_revision != task.judge_revision:
        return None
    if not has_room(current, 0, now):
        return None
    found = Decision.objects.select_related("prompt_text", "response_text", "outcome", "settlement")
    decision = found.get(pk=request.pk)
    call = Call(PROTOCOLS[request.protocol], orjson.loads(bytes(request.body)), request.headers or {})
    tried = set(Trial.objects.filter(decision=decision).values_list("model", flat=True))
    allowed = decision.allow is None or task.judge_model_id in decision.allow
    models = [usable[pk] for pk in request.model_ids if allowed and pk in usable and pk not in tried]
    attempts = [_attempt(current, decision, model, call) for model in models if current.runs_trials]
    drafts = [
        (_new_trial(current, decision, usable[pk], was_draft=True, cost_usd=0), text)
        for pk, text in decision.response_text.drafts or ()
        if allowed and pk == request.draft_model_id and pk in usable and pk not in tried
    ]
    for trial, _ in drafts:
        trial.save()
    request.delete()
    prompt, held = decision.prompt_text, []
    for attempt in attempts:
        if has_room(current, attempt.trial.cost_usd, now, paced=False):
            attempt.trial.save()
            held.append(attempt)
    served = Material(prompt.messages, prompt.question, decision.response_text.text, decision.outcome.stopped)
    verdict = decision.settlement.judge if decision.settlement.judge_revision == task.judge_revision else None
    return Round(decision.pk, decision.input_tokens, served, None if served.stopped else verdict, held, drafts)


def _new_trial(task: Task, decision: Decision, model: LanguageModel, **fields: object) -> Trial:
    revisions = {"model_revision": model.revision, "judge_revision": task.judge_revision}
    return Trial(decision=decision, task=task, model=model, called_at=clock.now(), **revisions, **fields)


def _attempt(task: Task, decision: Decision, model: LanguageModel, call: Call) -> Attempt:
    least, limit = REPLY_TOKENS
    if price := model.prices.usd(Tokens(0, 1)):
        limit = min(limit, max(least, int(task.judge_daily_cap_usd / REPLIES_PER_CAP / price)))
    if model.context_tokens:
        limit = max(min(limit, (model.context_tokens - decision.input_tokens) // 2), 1)
    fields = call.protocol.limit_fields
    asked = {name: value for name in fields if type(value := call.body.get(name)) is int and value > 0}
    limits = {name: min(value, limit) for name, value in asked.items()} or {fields[0]: min(limit, USUAL_LIMIT)}
    trial = _new_trial(
        task, decision, model, cost_usd=most_usd(model.prices, decision.input_tokens, max(limits.values()))
    )
    return Attempt(
        trial, model, replace(call, body=call.protocol.limited(call.body, limits)), shortened=limits != asked
    )


@transaction.atomic
def hold_for_verdict(trial: Trial, held_usd: float) -> bool:
    """Whether the judge may see its reply now. If so, the cap holds room for the verdict."""
    task = Task.objects.select_for_update(no_key=True).get(pk=trial.task_id)
    Trial.objects.filter(pk=trial.pk).update(cost_usd=trial.cost_usd)
    kept = Decision.objects.filter(pk=trial.decision_id, erased=False).exists()
    if not (kept and task.judges_unseen_replies and has_room(task, held_usd, clock.now(), paced=False)):
        return False
    Trial.objects.filter(pk=trial.pk).update(cost_usd=trial.cost_usd + held_usd)
    return True


@transaction.atomic
def record(tried: Round) -> None:
    for trial in tried.trials:
        trial.done = True
        trial.save()
    bulk.insert(unsettled_marks([tried.decision_id], due_at=clock.now()))
