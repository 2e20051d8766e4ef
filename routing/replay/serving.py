"""Carrying out the router's choices as the gateway and the application would: drafts, reviews and rejections."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.review import Drafting, review
from routing.engine.cascade.stages import VERIFIER
from routing.engine.inputs import Terms
from routing.engine.policy import Choices
from routing.replay.world import Replies

# Takes the requests, the model that was rejected in each, and the models that may answer instead.
ChooseAgain = Callable[[Ints, Ints, Bools], Choices]


@dataclass(frozen=True, eq=False)
class Served:
    """Models are numbered as in the pool."""

    choices: Choices  # With the model and the prediction of the reply that the user got.
    drafts: Drafts
    calls: Ints  # [requests, models]
    judged_drafts: Bools  # [requests, models]
    verifier_usd: Floats


def serve(terms: Terms, pool: Ints, replies: Replies, choices: Choices, again: ChooseAgain) -> Served:
    """`pool` has the trace's number of each of the pool's models."""
    each, models = np.arange(len(choices.model)), np.arange(len(pool))
    drafts, verifier_usd = Drafts.none(len(each)), np.zeros(len(each))
    judged = np.zeros((len(each), len(pool)), bool)
    if drafting := choices.drafting:
        drafts = _drafts(choices.model, drafting, pool, replies)
        found = review(drafting, drafts)
        predicted = np.where(replies.alone[:, None], found.predicted, choices.predicted)
        choices = replace(choices, model=np.where(replies.alone, found.model, choices.model), predicted=predicted)
        drafts.doubt[:] = np.where(replies.alone, found.doubt[each, found.model], np.nan)
        if terms.verifier:
            read = replies.input_tokens + drafts.tokens[:, 0]
            verifier_usd = np.where(drafting.aid == VERIFIER, terms.verifier.usd(read), 0)
        judged[each, drafts.models[:, 0]] = drafting.judged & drafts.drafted & (drafts.models[:, 0] != choices.model)
    calls = ((drafts.models[:, :, None] == models).any(axis=1) | (choices.model[:, None] == models)).astype(int)
    if len(asked := np.flatnonzero(replies.rejected[each, pool[choices.model]])):
        rejected, untried = choices.model[asked], calls[asked] == 0
        second = again(asked, rejected, untried | ~untried.any(axis=1, keepdims=True))
        drafts.reject(asked, rejected)
        calls[asked, second.model] += 1
        judged[asked], choices = False, _overwritten(choices, asked, second)
    return Served(replace(choices, trials=choices.trials & (calls == 0)), drafts, calls, judged, verifier_usd)


def _drafts(lead: Ints, drafting: Drafting, pool: Ints, replies: Replies) -> Drafts:
    called = np.column_stack([np.where(replies.alone, lead, NOBODY), np.maximum(drafting.aid, NOBODY)])
    each, unknown = np.arange(len(lead))[:, None], np.full(called.shape, np.nan)
    at = each, pool[called]
    tokens, confidence, doubted = replies.output_tokens[at], replies.confidence[at], replies.doubted[at][:, 0]
    agree = np.equal(*replies.same_as[at].T)
    return Drafts.of(
        called,
        tokens=np.where(called == NOBODY, np.nan, tokens),
        cut_off=unknown,
        refused=unknown,
        confidence=np.where(called == NOBODY, np.nan, confidence),
        agree=np.where(called[:, 1] == NOBODY, np.nan, agree),
        verdict=np.where(drafting.aid == VERIFIER, ~doubted, np.nan),
    )


def _overwritten(choices: Choices, requests: Ints, by: Choices) -> Choices:
    arrays = {each.name: getattr(choices, each.name) for each in fields(choices)}
    copies: dict[str, Any] = {name: each.copy() for name, each in arrays.items() if isinstance(each, np.ndarray)}
    for name, copy in copies.items():
        copy[requests] = getattr(by, name)
    return replace(choices, **copies)
