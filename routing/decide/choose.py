"""Turns requests into decisions: the engine's choice, under the operator's pin and rollout."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b
from uuid import UUID

import numpy as np
from django.db import models

from routing.engine.policy import Choices, Policy
from routing.engine.words import count_words, stack_words
from routing.ids import new_decision_id
from routing.models import Decision, LanguageModel, PromptText, Reason, Task
from routing.models.decision import CANDIDATE
from routing.process.config_cache import LiveTask
from routing.prompts import storable

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Ask:
    text: str
    input_tokens: int
    eligible: Sequence[bool]  # For each model of the pool; see routing.decide.eligibility.
    key_id: int | None = None
    reference: str | None = None
    conversation: str | None = None
    user: str | None = None
    allow: list[int] | None = None
    regenerates: UUID | None = None
    may_explore: bool = True
    surcharge_usd: Sequence[float] | None = None  # For each model, what choosing it would cost on top.
    stays_on: int | None = None  # In a tool loop: its model's place in the pool. The others are only fallbacks.
    routed: bool | None = None  # The side of the rollout on which its conversation began, where that must be kept.
    outdoes: int | None = None  # In a regenerate: the place of the model whose answer was turned down.

    @property
    def choosable(self) -> Sequence[bool]:
        return self.eligible if self.stays_on is None else [at == self.stays_on for at in range(len(self.eligible))]


@dataclass(slots=True)
class Decided:
    decision: Decision
    ranking: list[LanguageModel]  # The chosen model, then its fallbacks.
    predicted: float
    cost_usd: float  # Expected.
    records: list[models.Model]  # To be committed before the reply.


def in_control_group(task: Task, ask: Ask, rng: np.random.Generator) -> bool:
    if ask.routed is not None:
        return not ask.routed
    if task.rollout >= 1:
        return False
    if ask.conversation is None:
        return rng.random() >= task.rollout
    # A conversation keeps its side, and a wider rollout only ever moves conversations towards the router.
    digest = blake2b(f"{task.pk}:{ask.conversation}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) / 2**64 >= task.rollout


def safe_choice(live: LiveTask, eligible: Sequence[bool], predicted: Sequence[float]) -> int:
    """The safe model, or where the request rules it out, the one most likely to satisfy."""
    return max((at for at, ok in enumerate(eligible) if ok), key=lambda at: (at == live.terms.safe, predicted[at]))


def _stronger_choice(ask: Ask, rejected: int, predicted: Sequence[float], score: Sequence[float]) -> int:
    """The best value among the models more likely to satisfy than the rejected one, or else the most likely."""
    eligible = [at for at, ok in enumerate(ask.eligible) if ok]
    stronger = [at for at in eligible if predicted[at] > predicted[rejected]]
    return min(stronger, key=score.__getitem__) if stronger else max(eligible, key=predicted.__getitem__)


def _choose(live: LiveTask, asks: Sequence[Ask], words: list[bytes], rng: np.random.Generator) -> tuple[Choices, bool]:
    """The engine's choices, and whether its learned state had to be set aside to get them."""
    surcharged = any(ask.surcharge_usd for ask in asks)

    def by(policy: Policy) -> Choices:
        return policy.choose(
            stack_words(words),
            np.array([ask.input_tokens for ask in asks], dtype=np.float64),
            allowed=np.array([ask.choosable for ask in asks]),
            rng=rng,
            served_since=live.learned.served,
            explore=np.array([ask.may_explore for ask in asks]),
            surcharge=np.array([ask.surcharge_usd or [0.0] * len(live.pool) for ask in asks]) if surcharged else None,
        )

    try:
        choices = by(live.policy)
        if not np.isfinite(choices.predicted.sum() + choices.cost.sum()):
            raise ValueError("The predictor gave something that is not a number")
    except Exception:  # No fault in the learner may cost a user their answer.
        if not live.learned.corrupt:
            logger.exception("The learner of task %s failed, so its safe model serves", live.task.slug)
        live.learned.corrupt = True
        return by(Policy(live.terms, None)), True
    return choices, live.learned.corrupt


def decide(live: LiveTask, asks: Sequence[Ask], *, now: datetime, rng: np.random.Generator) -> list[Decided]:
    task, pool, policy = live.task, live.pool, live.policy
    words = [count_words(ask.text) for ask in asks]
    choices, faulty = _choose(live, asks, words, rng)
    pinned = next((at for at, model in enumerate(pool) if model.pk == task.pinned_model_id), None)
    identities = [(model.pk, model.revision) for model in pool]
    shared = {
        "created_at": now,
        "task_id": task.pk,
        "target": task.target,
        "ratings_are_random": task.ratings_are_random,
        "judge_revision": task.judge_revision,
        "silent_at": now + timedelta(seconds=task.feedback_wait_s),
        "backlog": policy.backlog,
        "price": policy.price,
        "complaint_rate": policy.complaint_rate,
        "praise_rate": policy.praise_rate,
        "snapshot_version": live.learned.version,
    }
    columns = (choices.model, choices.probability, choices.audit, choices.audit_probability)
    per_model = (choices.predicted, choices.cost, choices.score)
    decided = []
    for ask, counts, reason, proposed, probability, audit, audit_probability, predicted, cost, score in zip(
        asks, words, choices.reason, *(column.tolist() for column in columns + per_model), strict=True
    ):
        chosen, overruled = proposed, True
        if pinned is not None and ask.choosable[pinned]:
            chosen, reason = pinned, Reason.PINNED
        elif (control := in_control_group(task, ask, rng)) or faulty:
            chosen = safe_choice(live, ask.choosable, predicted)
            reason = Reason.CONTROL if control else Reason.LEARNER_FAULT
        elif ask.stays_on is not None:
            reason, overruled = Reason.TOOL_LOOP, False
        elif ask.outdoes is not None:
            chosen, reason = _stronger_choice(ask, ask.outdoes, predicted, score), Reason.REGENERATED
        else:
            overruled = False
        if overruled:  # The engine drew its audit for another choice, and at a rate that a cold start raises.
            probability, audit_probability, audit = 1.0, task.audit_rate, rng.random() < task.audit_rate
        fallbacks = (at for at, ok in enumerate(ask.eligible) if ok and at != chosen)
        ranking = [chosen, *sorted(fallbacks, key=score.__getitem__)]
        decision = Decision(
            id=new_decision_id(now, task.pk, audit=audit),
            key_id=ask.key_id,
            reference=ask.reference,
            conversation=ask.conversation,
            user=ask.user,
            regenerates=ask.regenerates,
            allow=ask.allow,
            input_tokens=ask.input_tokens,
            word_counts=counts,
            model_id=identities[chosen][0],
            proposed_model_id=identities[proposed][0],
            reason=str(reason),
            routed=reason != Reason.CONTROL,
            probability=probability,
            audit=audit,
            audit_probability=audit_probability,
            packed_candidates=b"".join([CANDIDATE.pack(*identities[at], predicted[at], cost[at]) for at in ranking]),
            difficulty=1 - sum(predicted) / len(predicted),
            safe_cost_usd=cost[live.terms.safe],
            **shared,
        )
        live.learned.served += decision.routed
        records: list[models.Model] = [decision]
        if task.stores_text(audited=audit):
            text = storable(ask.text)
            records.append(PromptText(decision_id=decision.id, task_id=task.pk, created_at=now, text=text))
        decided.append(Decided(decision, [pool[at] for at in ranking], predicted[chosen], cost[chosen], records))
    return decided
