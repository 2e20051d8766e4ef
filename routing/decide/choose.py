"""Turns requests into decisions: the engine's choice, under the operator's pin and rollout."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import blake2b
from uuid import UUID

import numpy as np
from django.db import models

from routing.engine.arrays import Bools, Ints
from routing.engine.cascade.drafts import NOBODY
from routing.engine.cascade.review import Drafting
from routing.engine.inputs import Requests
from routing.engine.policy import Choices, Policy
from routing.engine.words import WORD_FORMAT, count_words_of, stack_words
from routing.ids import new_decision_id
from routing.models import Decision, LanguageModel, PromptText, Reason, Task
from routing.models.decision import CANDIDATE, SAFE_RATES
from routing.process.config_cache import LiveTask
from routing.prompts.cutting import storable, storable_messages
from routing.prompts.messages import Message, transcript

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Ask:
    text: str  # What the predictor reads.
    input_tokens: int
    eligible: Sequence[bool]  # For each model of the pool; see routing.decide.eligibility.
    key_id: int | None = None
    reference: str | None = None
    conversation: str | None = None
    user: str | None = None
    allow: list[int] | None = None
    messages: Sequence[Message] = ()  # Without them, `text` is the user's only message.
    question: str = ""
    repeated: float = 0.0
    tags: Mapping[str, str] | None = None
    continues: UUID | None = None  # This and the next two are set where it continues a tool loop.
    turn: UUID | None = None
    opening_tokens: int | None = None
    regenerates: UUID | None = None
    may_explore: bool = True
    held_by: int | None = None  # The place of the model whose prompt cache holds its conversation.
    surcharge_usd: Sequence[float] | None = None  # For each model, what choosing it would cost on top.
    stays_on: int | None = None  # In a tool loop or a bound conversation: its model's place. Others are fallbacks.
    routed: bool | None = None  # The side of the rollout on which its conversation began, where that must be kept.
    outdoes: int | None = None  # In a regenerate: the place of the model whose answer was turned down.
    passed_over: list[int] | None = None  # As in `Decision`.
    may_draft: bool = False  # Its reply can be read before it is delivered.

    @property
    def conversation_so_far(self) -> Sequence[Message]:
        return self.messages or [Message("user", self.text)]

    @property
    def choosable(self) -> Sequence[bool]:
        return self.eligible if self.stays_on is None else [at == self.stays_on for at in range(len(self.eligible))]


@dataclass(slots=True)
class Decided:
    decision: Decision
    ranking: list[LanguageModel]  # The chosen model, then its fallbacks.
    predicted: float
    cost_usd: float  # Expected, of this request alone.
    records: list[models.Model]  # To be committed before the reply.
    to_try: list[int]  # Ids of the models that are due a trial on this request.
    drafting: Drafting | None = None  # For this request alone, where its reply is a draft.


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


def _after_rejections(live: LiveTask, asks: Sequence[Ask], allowed: Bools) -> tuple[Bools, Ints]:
    """A model that has had a request gets it again only if no other can take it."""
    places = live.places
    untried = allowed & ~np.array([[pk in (ask.passed_over or ()) for pk in places] for ask in asks])
    rejected = [places.get(ask.passed_over[0], NOBODY) if ask.passed_over else NOBODY for ask in asks]
    return np.where(untried.any(axis=1, keepdims=True), untried, allowed), np.array(rejected)


def _choose(live: LiveTask, asks: Sequence[Ask], words: list[bytes], rng: np.random.Generator) -> tuple[Choices, bool]:
    """The engine's choices, and whether its learned state had to be set aside to get them."""
    sizes = np.array([(ask.opening_tokens or ask.input_tokens, ask.repeated) for ask in asks], dtype=np.float64)
    requests = Requests(stack_words(words), *sizes.T)
    surcharged = any(ask.surcharge_usd for ask in asks)

    allowed, rejected = np.array([ask.choosable for ask in asks]), None
    if any(ask.passed_over for ask in asks):
        allowed, rejected = _after_rejections(live, asks, allowed)
    may_draft = np.array([ask.may_draft for ask in asks]) if live.terms.cascade else None

    def by(policy: Policy) -> Choices:
        return policy.choose(
            requests,
            allowed=allowed,
            may_draft=may_draft,
            rejected=rejected,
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


def _safe_rates(calls: list[float], tokens: list[list[float]], chosen: int, safe: int) -> bytes:
    """`tokens` are those of each model's mean call."""
    (own_input, own_output, _, _), (sent, output, cached, written) = tokens[chosen], tokens[safe]
    sent, own_input = sent or 1, own_input or 1
    rates = calls[safe] / calls[chosen], sent / own_input, output / max(own_output, 1e-9), cached / sent, written / sent
    return SAFE_RATES.pack(*rates)


def _prompt_text(decision: Decision, ask: Ask) -> PromptText:
    return PromptText(
        decision_id=decision.id,
        task_id=decision.task_id,
        created_at=decision.created_at,
        stored_messages=[each.as_json() for each in storable_messages(ask.conversation_so_far, ask.question)],
        question=storable(ask.question),
    )


def decide(live: LiveTask, asks: Sequence[Ask], *, now: datetime, rng: np.random.Generator) -> list[Decided]:
    task, pool, policy, safe = live.task, live.pool, live.policy, live.terms.safe
    words = count_words_of([ask.text for ask in asks])
    older = (
        None if policy.word_format == WORD_FORMAT else count_words_of([transcript(a.conversation_so_far) for a in asks])
    )
    choices, faulty = _choose(live, asks, older or words, rng)
    calls, tokens = policy.habits.calls.tolist(), np.array(choices.tokens).transpose(1, 2, 0).tolist()
    pinned = live.places.get(task.pinned_model_id or 0)
    identities = [(model.pk, model.revision) for model in pool]
    shared = {
        "created_at": now,
        "task_id": task.pk,
        "target": policy.target,
        "target_error": policy.target_error,
        "ratings_are_random": task.ratings_are_random,
        "judge_revision": task.judge_revision,
        "silent_at": now + timedelta(seconds=task.feedback_wait_s),
        "backlog": policy.backlog,
        "price": policy.price,
        "complaint_rate": policy.complaint_rate,
        "praise_rate": policy.praise_rate,
        "snapshot_version": live.learned.version,
        "word_format": WORD_FORMAT,
        "safe_model_id": pool[safe].pk,
    }
    columns = (choices.model, choices.probability, choices.audit, choices.audit_probability)
    per_model = (choices.predicted, choices.cost, choices.score)
    decided: list[Decided] = []
    for ask, counts, reason, proposed, probability, audit, audit_probability, predicted, cost, score in zip(
        asks, words, choices.reason, *(column.tolist() for column in columns + per_model), strict=True
    ):
        chosen, overruled = proposed, True
        if pinned is not None and ask.stays_on in (None, pinned):
            chosen = pinned if ask.choosable[pinned] else safe_choice(live, ask.choosable, predicted)
            reason = Reason.PINNED
        elif (control := in_control_group(task, ask, rng)) or faulty:
            chosen = safe_choice(live, ask.choosable, predicted)
            reason = Reason.CONTROL if control else Reason.LEARNER_FAULT
        elif ask.stays_on is not None:
            reason, overruled = Reason.TOOL_LOOP if ask.continues else Reason.BOUND, False
        elif ask.outdoes is not None:
            chosen, reason = _stronger_choice(ask, ask.outdoes, predicted, score), Reason.REGENERATED
        else:
            reason, overruled = Reason.REPLACEMENT if ask.passed_over and reason != Reason.EXPLORED else reason, False
        if overruled:  # The engine drew its audit for another choice.
            probability = 1.0
            audit_probability = float(policy.audit_probability(np.array([live.learned.served]))[0])
            audit = rng.random() < audit_probability
        fallbacks = (at for at, ok in enumerate(ask.eligible) if ok and at != chosen)
        # A pin says that the router's judgement of value is not wanted, so the safe model comes next.
        order = score if pinned is None else [-2 if at == safe else -chance for at, chance in enumerate(predicted)]
        ranking = [chosen, *sorted(fallbacks, key=order.__getitem__)]
        if (passed_over := ask.passed_over) and not overruled:
            ranking[1:] = sorted(ranking[1:], key=lambda at: identities[at][0] in passed_over)
        decision = Decision(
            id=new_decision_id(now, task.pk, audit=audit),
            key_id=ask.key_id,
            reference=ask.reference,
            conversation=ask.conversation,
            user=ask.user,
            tags=ask.tags or None,
            regenerates=ask.regenerates,
            continues=ask.continues,
            turn=ask.turn,
            passed_over=ask.passed_over,
            allow=ask.allow,
            input_tokens=ask.input_tokens,
            opening_tokens=ask.opening_tokens,
            repeated=ask.repeated,
            moved=ask.held_by not in (None, chosen),
            word_counts=counts,
            older_word_counts=older[len(decided)] if older else None,
            model_id=identities[chosen][0],
            proposed_model_id=identities[proposed][0],
            reason=str(reason),
            routed=reason != Reason.CONTROL,
            probability=probability,
            audit=audit,
            audit_probability=audit_probability,
            packed_candidates=b"".join([CANDIDATE.pack(*identities[at], predicted[at], cost[at]) for at in ranking]),
            difficulty=1 - sum(predicted) / len(predicted),
            expected_calls=calls[chosen],
            safe_cost_usd=cost[safe],
            packed_safe_rates=_safe_rates(calls, tokens[len(decided)], chosen, safe),
            **shared,
        )
        live.learned.served += ask.turn is None
        records: list[models.Model] = [decision]
        if task.stores_text(audited=audit):
            records.append(_prompt_text(decision, ask))
        to_try = []
        judged = audit and (ask.allow is None or task.judge_model_id in ask.allow)
        if judged and live.terms.trials and ask.turn is None and not faulty:
            drawn = policy.trials_for(rng.random()) if overruled else choices.trials[len(decided)]
            to_try = [identities[at][0] for at in ranking[1:] if drawn[at]]
        models_in_order, request_usd = [pool[at] for at in ranking], cost[chosen] / calls[chosen]
        drafting = None
        if choices.drafting and ask.may_draft and not overruled:
            drafting = choices.drafting[len(decided) : len(decided) + 1]
            drafting.judged[:] &= judged
        decided.append(Decided(decision, models_in_order, predicted[chosen], request_usd, records, to_try, drafting))
    return decided
