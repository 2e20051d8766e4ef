"""Keeping or replacing drafts, once they have been read."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Bools, Floats, Index, Ints
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.reader import Reader
from routing.engine.regression import sigmoid

DRAW_SCALE = 0.5  # In posterior standard deviations: a replacement that may be better than it looks is tried.
LEAST_DRAW = 0.1  # In log odds. Near the line some drafts go each way, so that both sides stay known.


@dataclass(frozen=True, eq=False)
class Drafting:
    """What was planned for each request, and all that its review needs."""

    reader: Reader | None
    aid: Ints  # The partner to call beside the chosen model, VERIFIER or NOBODY.
    may_replace: Bools  # Otherwise the draft is read only to learn from it.
    judged: Bools  # If it is replaced, the judge is to read it too.
    price: Floats
    features: Floats
    log_odds: Floats  # From here on, with a column for each model.
    cost: Floats  # Infinite for a model that may not replace the draft.
    luck: Floats
    passes: Floats  # The chance that the application keeps a reply.
    afterwards: Floats  # The value of what follows where it does not, times the chance of that.

    def __getitem__(self, index: Index) -> Drafting:
        return Drafting(self.reader, **{name: each[index] for name, each in vars(self).items() if name != "reader"})


@dataclass(frozen=True, eq=False)
class Review:
    model: Ints  # Whose reply to deliver: one that has drafted, or the one to call.
    predicted: Floats  # This and its standard error are [requests, models], given the drafts.
    doubt: Floats
    rival: Ints  # The best value among the models that have not drafted, or NOBODY.


def review(drafting: Drafting, drafts: Drafts) -> Review:
    called, reader = drafts.models, drafting.reader
    if reader is None:
        return Review(
            called[:, 0], sigmoid(drafting.log_odds), np.zeros(drafting.cost.shape), np.full(len(drafts), NOBODY)
        )
    log_odds, doubt = reader.log_odds(drafting.log_odds, drafting.features, drafts)
    drafted = (called[:, :, None] == np.arange(log_odds.shape[1])).any(axis=1)
    predicted, drawn = sigmoid(log_odds), sigmoid(log_odds + np.hypot(DRAW_SCALE * doubt, LEAST_DRAW) * drafting.luck)
    value = (
        np.where(drafted, 0, drafting.cost) - drafting.price[:, None] * drafting.passes * drawn + drafting.afterwards
    )
    model = np.where(drafting.may_replace, value.argmin(axis=1), called[:, 0])
    rivals = np.where(drafted, np.inf, value)
    rival = np.where(np.isfinite(rivals).any(axis=1), rivals.argmin(axis=1), NOBODY)
    return Review(model, predicted, doubt * predicted * (1 - predicted), rival)


def saving(drafting: Drafting, found: Review, lead: Ints, delivered: Ints) -> tuple[Floats, Floats]:
    """What each request gained over routing alone before its further calls are paid for, and the standard error.

    Satisfaction is valued at the price. Routing alone would need a higher one to reach the target, so this errs low.
    """
    each, worth = np.arange(len(lead)), drafting.price[:, None] * drafting.passes
    alone = drafting.cost - worth * sigmoid(drafting.log_odds) + drafting.afterwards
    value = worth * found.predicted - drafting.afterwards
    forgone = np.subtract(
        alone[each, lead],
        alone.min(axis=1),
        where=drafting.may_replace & np.isfinite(alone[each, lead]),
        out=np.zeros(len(lead)),
    )
    error = drafting.price * np.hypot(found.doubt[each, lead], found.doubt[each, delivered]) * (lead != delivered)
    return value[each, delivered] - value[each, lead] - forgone, error
