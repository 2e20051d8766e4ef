"""The learned part of a cascade: each model's chance of satisfying, once drafts have been read or a reply rejected."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.cascade import signals
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.stages import Stages
from routing.engine.regression import sigmoid


@dataclass(frozen=True, eq=False)
class Reader:
    """Where the application checks replies, a chance of satisfying is that of a reply which has passed."""

    edges: Floats  # As `rank_edges` gives them.
    stages: Stages
    rejections: Floats  # [models, features], of the log odds that the application rejects a reply.
    rejection_rate: float
    effects: Floats  # [models, effects]
    covariance: Floats  # [models, 1 + effects, 1 + effects], of each model's level and effects.

    def rejection_chances(self, features: Floats) -> Floats:
        return sigmoid(features @ self.rejections.T) * (self.rejection_rate > 0)

    def columns(self, features: Floats, drafts: Drafts, model: Ints | None = None) -> Floats:
        """[requests, n, effects] for the replies of `model`, which is [requests, n], or else of every model."""
        (models, effects), rejected = self.effects.shape, drafts.rejected
        model = np.broadcast_to(np.arange(models), (len(drafts), models)) if model is None else model
        surprises = self.stages.surprises(self.stages.of(drafts), features, signals.read(drafts, self.edges))
        columns = np.zeros((*model.shape, effects), np.float32)
        columns[..., signals.OF_DRAFTS] = signals.columns_for(model, surprises, drafts.models, models)
        if (after := rejected != NOBODY).any():
            chance = self.rejection_chances(features[after])[np.arange(after.sum()), rejected[after]]
            columns[after, :, signals.OF_CHECK] = signals.check_columns(np.array(self.rejection_rate), chance)[:, None]
        return columns

    def shifts(self, columns: Floats) -> Floats:
        """[requests, models], from every model's columns."""
        return np.asarray(np.einsum("rme,me->rm", columns, self.effects))

    def rescaling(self, drafts: Drafts) -> Floats:
        """[2, requests, models]: an offset and a factor.

        Signals spread the log odds, which draws the mean chance towards a half. These undo that, so that a chance
        given the drafts is, on average, the chance that was predicted before them.
        """
        unchanged = np.tile([0.0, 1.0], (1, len(self.effects), 1))
        return np.concatenate([self.stages.rescaling, unchanged])[self.stages.of(drafts)].transpose(2, 0, 1)

    def log_odds(self, before: Floats, features: Floats, drafts: Drafts) -> tuple[Floats, Floats]:
        """Given the drafts, and its standard deviation. These and `before` are [requests, models]."""
        columns, (offset, factor) = self.columns(features, drafts), self.rescaling(drafts)
        terms = np.concatenate([factor[:, :, None], columns], axis=2).transpose(1, 0, 2)
        doubt = np.sqrt(np.maximum((terms @ self.covariance * terms).sum(axis=2), 0)).T
        return offset + factor * before + self.shifts(columns), doubt

    def after_rejection(self, before: Floats, features: Floats) -> Floats:
        """[second model, rejected model, requests]: the chance that the second satisfies."""
        columns = signals.check_columns(np.array(self.rejection_rate), self.rejection_chances(features).T)
        return sigmoid(before.T[:, None] + np.tensordot(self.effects[:, signals.OF_CHECK], columns, (1, 2)))
