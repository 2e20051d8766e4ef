"""Gives settled audits their place in the judge's queue."""

import random
from collections.abc import Sequence
from datetime import datetime

from feedback.models import JudgeCall
from feedback.settling.restating import Restatement


def queued_for_judge(changes: Sequence[Restatement], now: datetime) -> list[JudgeCall]:
    """A place for each audit whose answer has been reported. One that has a place keeps it, lot and all.

    A task without a judge has a queue too, so that its first judge finds the audits that were waiting.
    """
    reported = [c.facts for c in changes if c.new.audit and c.new.answered and c.new.cost_reported and not c.new.held]
    return [
        JudgeCall(decision_id=facts.id, task_id=facts.task_id, created_at=facts.created_at, lot=random.random())
        for facts in reported
        if facts.created_at > now - JudgeCall.WAITS_FOR
    ]
