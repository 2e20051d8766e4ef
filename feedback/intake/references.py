"""Finds the decision that feedback is about, where the feedback does not name it by id."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from feedback.models import Feedback
from routing.models import ApiKey, Decision


def joined_by_reference(references: Collection[str]) -> list[Feedback]:
    """Feedback that waited under one of these references, with its decision filled in."""
    waiting = list(Feedback.objects.filter(reference__in=references, decision=None))
    decisions = Decision.objects.filter(reference__in={feedback.reference for feedback in waiting})
    by_reference = defaultdict(list)
    for row in decisions.values_list("id", "reference", "task_id", "key_id", "created_at", named=True):
        by_reference[row.reference].append(row)
    key_tasks: dict[int | None, set[int]] = defaultdict(set)
    limits = ApiKey.tasks.through.objects.filter(apikey__in={feedback.key_id for feedback in waiting})
    for key_id, task_id in limits.values_list("apikey_id", "task_id"):
        key_tasks[key_id].add(task_id)
    for feedback in waiting:
        reach = {feedback.task_id} if feedback.task_id else key_tasks[feedback.key_id]
        if options := [row for row in by_reference[feedback.reference] if not reach or row.task_id in reach]:
            feedback.decision_id = _meant_by(feedback, options).id
    return [feedback for feedback in waiting if feedback.decision_id]


def _meant_by(feedback: Feedback, decisions: Sequence[Any]) -> Any:
    """A retry or a tool loop repeats a reference, and the user rates the last answer that they had seen."""
    return max(
        decisions,
        key=lambda decision: (
            decision.key_id == feedback.key_id,
            decision.created_at <= feedback.received_at,
            -abs(decision.created_at - feedback.received_at),
        ),
    )
