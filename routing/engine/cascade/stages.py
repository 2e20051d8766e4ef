"""A stage is what a plan calls first: one model, that model with a partner, or that model and the verifier."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import AnyFloats, Bools, Floats, Index, Ints
from routing.engine.cascade import signals
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.regression import sigmoid

VERIFIER = -2  # In the place of a partner.
NO_STAGE = -1
CASES = 8


@dataclass(frozen=True, eq=False)
class Stages:
    """Arrays whose first axis runs over the stages that have been seen, or are to be tried."""

    lead: Ints
    aid: Ints  # The partner, VERIFIER or NOBODY.
    expected: Floats  # [stages, features, 2, signal columns]: what the request alone says of the signals.
    trusted: Bools  # [stages, 2, signal columns]: those that have proved to say something.
    rescaling: Floats  # [stages, models, 2]: see `Reader.log_odds`.
    chances: Floats  # [stages, CASES, features]: how often the signals come out in each of a few typical ways.
    shifts: Floats  # [stages, CASES, models]: what each of those does to a reply's log odds, but for a constant.
    pays: Bools  # Plans are made with it.
    tried_on: Floats  # The share of its lead's requests on which it is called only to learn what it is worth.

    def __len__(self) -> int:
        return len(self.lead)

    def __getitem__(self, index: Index) -> Stages:
        return Stages(**{name: column[index] for name, column in vars(self).items()})

    def of(self, drafts: Drafts) -> Ints:
        """Each request's stage, or NO_STAGE."""
        lead, aid = stage_keys(drafts).T
        matches = (lead[:, None] == self.lead) & (aid[:, None] == self.aid)
        return np.asarray(matches @ np.arange(1, len(self) + 1) + NO_STAGE)

    def cases(self, before: Floats, features: Floats) -> tuple[Floats, Floats]:
        """Each case's chance [stages, CASES, requests], and in it each model's [models, stages, CASES, requests]."""
        chances = np.maximum(self.chances @ features.T, 0).astype(np.float32)
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1e-9)
        shifts, (offset, factor) = self.shifts.transpose(2, 0, 1).astype(np.float32), self.rescaling.T[..., None, None]
        before = before.T[:, None, None]
        cases = sigmoid(
            (offset + factor * before).astype(np.float32) - shifts[:, :, None] @ chances + shifts[..., None]
        )
        # Reading a draft makes no model better on average, whatever an error in the fit suggests.
        excess = (chances * cases).sum(axis=2, keepdims=True) - sigmoid(before).astype(np.float32)
        return chances, cases - np.maximum(excess, 0)

    def surprises(self, stage: Ints, features: Floats, seen: AnyFloats) -> Floats:
        """The trusted signals, less what the request led one to expect."""
        found = np.zeros(seen.shape, np.float32)
        for each in np.unique(stage[stage != NO_STAGE]).tolist():
            rows = stage == each
            found[rows] = (seen[rows] - np.tensordot(features[rows], self.expected[each], 1)) * self.trusted[each]
        return np.where(np.isnan(found), np.float32(0), found)


def new_stages(lead: Ints, aid: Ints, models: int, features: int) -> Stages:
    count = len(lead)
    return Stages(
        lead=lead,
        aid=aid,
        expected=np.zeros((count, features, 2, signals.COLUMNS)),
        trusted=np.ones((count, 2, signals.COLUMNS), bool),
        rescaling=np.tile([0.0, 1.0], (count, models, 1)),
        chances=np.zeros((count, CASES, features)),
        shifts=np.zeros((count, CASES, models)),
        pays=np.zeros(count, bool),
        tried_on=np.zeros(count),
    )


def stage_keys(drafts: Drafts) -> Ints:
    """[requests, 2]: the lead and the aid. A reply that the application rejected takes its drafts with it."""
    keys = drafts.models
    keys[np.isfinite(drafts.verdict), 1] = VERIFIER
    keys[drafts.rejected != NOBODY] = NOBODY
    return keys
