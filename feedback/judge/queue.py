"""Which audit the judge gets next.

Audits go in the order of a random lot, and the cap is released evenly over the day. So a cap that binds leaves a random
sample of all hours and lengths, rather than the morning's traffic or the short answers.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from feedback.intake.record import new_feedback
from feedback.judge.daily_cap import has_room, midnight_before
from feedback.judge.troubles import note_failure, note_no_room, note_verdict
from feedback.judge.worst_case import most_verdict_usd
from feedback.models import Feedback, JudgeCall, Signal, Source
from feedback.models.judge_call import UNANSWERED, Result
from routing import clock
from routing.log.records import write_records
from routing.models import Decision, LanguageModel, ResponseText, Task
from routing.verdicts.hearing import Heard
from routing.verdicts.questions import Material, question_for

READ_AT_ONCE = 50


@dataclass(frozen=True)
class Case:
    """An audit that one judge has claimed."""

    task: Task
    call: JudgeCall  # As it was before the claim.
    material: Material
    question: dict[str, Any]
    held_usd: float


def judged_tasks() -> QuerySet[Task]:
    """Those whose judge may be called."""
    judged = Task.objects.filter(retired=False, judge_model__enabled=True, judge_model__retired=False)
    return judged.select_related("judge_model")


def waiting_for_judge(task: Task, now: datetime) -> QuerySet[JudgeCall]:
    """The audits that no judge has answered, and that the task's present judge has not had yet."""
    recent = JudgeCall.objects.filter(task=task, created_at__gte=now - JudgeCall.WAITS_FOR)
    return recent.filter(UNANSWERED, judge_revision__lt=task.judge_revision)


def claim_next(task: Task, judge: LanguageModel, context_tokens: int | None) -> Case | None:
    """Reserve the most that the next call can cost. None when nothing waits, or the cap has no room for it yet."""
    while calls := list(waiting_for_judge(task, clock.now()).order_by("lot")[:READ_AT_ONCE]):
        for call in calls:
            if (decision := _decision_to_judge(call)) is None:
                # Settling queues it again if its text is still to come. If it was just answered, its cost must stay.
                waiting_for_judge(task, clock.now()).filter(pk=call.pk).delete()
                continue
            prompt, outcome = decision.prompt_text, decision.outcome
            material = Material(prompt.messages, prompt.question, decision.response_text.text, outcome.stopped)
            allowed = decision.allow is None or judge.pk in decision.allow
            if not (allowed and (question := question_for(task, judge, material, context_tokens))):
                _take(task, call, Result.UNFIT, 0)
                continue
            held_usd = most_verdict_usd(judge.prices, question)
            with transaction.atomic():
                # Two workers can get here with the same audit, or with the last of the cap. The task's row orders them.
                current = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
                if current.judge_revision != task.judge_revision:
                    return None
                if not has_room(current, held_usd, clock.now()):
                    note_no_room(task, held_usd)
                    return None
                if _take(task, call, Result.CALLED, held_usd):
                    return Case(task, call, material, question, held_usd)
    return None


def _decision_to_judge(call: JudgeCall) -> Decision | None:
    """None if no judge can, or need, see it."""
    verdicts = Feedback.objects.filter(decision=call.pk, source=Source.JUDGE, satisfied__isnull=False)
    due = Decision.objects.filter(pk=call.pk, settlement__answered=True)
    found = due.filter(prompt_text__isnull=False, response_text__isnull=False)
    return None if verdicts.exists() else found.select_related("prompt_text", "response_text", "outcome").first()


def _take(task: Task, call: JudgeCall, result: Result, held_usd: float) -> bool:
    """False if another worker was first. What an earlier judge spent on it today stays spent."""
    now = clock.now()
    earlier_usd = call.cost_usd if call.called_at and call.called_at >= midnight_before(now) else 0
    taken = {"judge_revision": task.judge_revision, "result": result, "called_at": now}
    return bool(waiting_for_judge(task, now).filter(pk=call.pk).update(**taken, cost_usd=earlier_usd + held_usd))


@transaction.atomic
def put_back(case: Case, error: str) -> None:
    """The judge could not be reached, and the call cost nothing."""
    case.call.save(update_fields=["judge_revision", "result", "called_at", "cost_usd"])
    note_failure(case.task, error)


@transaction.atomic
def record(case: Case, result: Result, heard: Heard) -> None:
    task, decision_id = case.task, case.call.pk
    JudgeCall.objects.filter(pk=decision_id).update(
        result=result, cost_usd=F("cost_usd") - case.held_usd + heard.cost_usd
    )
    # The reason may quote the text, so it is kept with the text, and is erased and expires with it.
    ResponseText.objects.filter(pk=decision_id).update(judge_reason=heard.reason)
    about = {"decision_id": decision_id, "cost_usd": heard.cost_usd, "judge_revision": task.judge_revision}
    about |= {"judge_model_id": task.judge_model_id, "judge_tokens": [int(count) for count in heard.tokens]}
    write_records([new_feedback(Signal.AUDIT, at=clock.now(), source=Source.JUDGE, satisfied=heard.satisfied, **about)])
    if heard.satisfied is None:
        note_failure(task, heard.error)
    else:
        note_verdict(task)
