"""Which audit the judge gets next.

Audits go in the order of a random lot, and the cap is released evenly over the day. So a cap that binds leaves a random
sample of all hours and lengths, rather than the morning's traffic or the short answers.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from feedback.intake.record import new_feedback
from feedback.judge.daily_cap import has_room
from feedback.judge.hearing import most_tokens
from feedback.judge.verdicts import Material, question_for
from feedback.models import Feedback, JudgeCall, Signal, Source
from routing import clock
from routing.log.records import write_records
from routing.models import Decision, LanguageModel, Task

DISCARDED_AT_ONCE = 50


class JudgeFailed(Exception):
    pass


@dataclass(frozen=True)
class Case:
    decision_id: UUID
    material: Material
    question: dict[str, Any]


def _case(call: JudgeCall, task: Task, judge: LanguageModel, context_tokens: int | None, now: datetime) -> Case | None:
    """None if this judge may not, or need not, see it."""
    due = Decision.objects.filter(pk=call.pk, judge_revision=task.judge_revision, settlement__answered=True)
    found = due.filter(prompt_text__isnull=False, response_text__isnull=False)
    decision = found.select_related("prompt_text", "response_text", "outcome").first()
    if decision is None or call.created_at < now - JudgeCall.WAITS_FOR:
        return None
    if decision.allow is not None and judge.pk not in decision.allow:
        return None
    if Feedback.objects.filter(decision=call.pk, source=Source.JUDGE).exists():
        return None
    prompt = decision.prompt_text
    material = Material(prompt.messages, prompt.question, decision.response_text.text, decision.outcome.stopped)
    question = question_for(task, judge, material, context_tokens)
    return Case(call.pk, material, question) if question else None


def claim_next(task: Task, judge: LanguageModel, context_tokens: int | None) -> Case | None:
    """Reserve the most that the next call can cost. None when nothing waits, or the cap has no room for it yet."""
    waiting = JudgeCall.objects.filter(task=task, called_at=None).order_by("lot")
    while calls := list(waiting[:DISCARDED_AT_ONCE]):
        now, discarded = clock.now(), []
        for call in calls:
            if case := _case(call, task, judge, context_tokens, now):
                break
            discarded.append(call.pk)
        if discarded:
            waiting.filter(pk__in=discarded).delete()
        if case is None:
            continue
        most_usd = judge.prices.usd(most_tokens(case.question))
        with transaction.atomic():
            # Two workers can get here with the same audit, or with the last of the cap. The task's row orders them.
            current = Task.objects.select_for_update(no_key=True).get(pk=task.pk)
            if 0 < (cap := current.judge_daily_cap_usd) < most_usd:
                raise JudgeFailed(f"its daily cap of ${cap:g} is less than one verdict may cost (${most_usd:.2g})")
            if current.judge_revision != task.judge_revision or not has_room(current, most_usd, now):
                return None
            if waiting.filter(pk=case.decision_id).update(called_at=now, cost_usd=most_usd):
                return case
    return None


def put_back(case: Case) -> None:
    """The call was refused before it cost anything."""
    JudgeCall.objects.filter(pk=case.decision_id).update(called_at=None, cost_usd=0)


def verdict_record(case: Case, satisfied: bool | None, cost_usd: float) -> Feedback:
    about = {"decision_id": case.decision_id, "cost_usd": cost_usd}
    return new_feedback(Signal.AUDIT, at=clock.now(), source=Source.JUDGE, satisfied=satisfied, **about)


def record(verdict: Feedback) -> None:
    with transaction.atomic():
        JudgeCall.objects.filter(pk=verdict.decision_id).update(cost_usd=verdict.cost_usd)
        write_records([verdict])
