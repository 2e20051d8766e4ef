"""From drafts to the columns that satisfaction is predicted from, beside the request's own features.

A length or a confidence counts by its rank among the model's own, so its scale and calibration do not matter.
"""

import numpy as np

from routing.engine.arrays import AnyFloats, Floats, Ints
from routing.engine.cascade.drafts import NOBODY, Drafts

LENGTH_RANKS = (0.08, 0.3, 0.6, 0.82, 0.94)
CONFIDENCE_RANKS = (0.05, 0.15, 0.3, 0.5, 0.75)
# Each signal's columns. Those of a rank are steps, so that neighbouring ranks are alike until shown otherwise.
SIGNALS = {
    "length": slice(0, 5),
    "cut_off": slice(5, 6),
    "refused": slice(6, 7),
    "confidence": slice(7, 12),
    "agreement": slice(12, 13),
    "verifier": slice(13, 14),
}
COLUMNS = 14
SPILL = 0.5  # What a signal says of its own draft, it is first taken to say this much of other models' replies.

# The prior of each column's effect in log odds: its mean, the doubt that all models share, and each model's own.
_OWN = [*[(0, 0.3, 0.3)] * 5, *[(-1.5, 1, 0.5)] * 2, *[(0, 0.4, 0.25)] * 5, (0, 1.5, 0.3), (0, 2, 0.4)]
_OTHERS = [*[(0, 0.15, 0.12)] * 5, *[(0.5, 0.5, 0.3)] * 2, *[(0, 0.15, 0.08)] * 5, *[(0, 0.5, 0.3)] * 2]
_OF_ONE_PARTNER = (0, 0.4, 0.5)  # To differ from a strong model says more than to differ from a weak one.
_UNCHECKED, _AFTER_REJECTION, _SURPRISE = (-3, 2, 1), (0, 0.4, 0.25), (-1.2, 0.6, 0.2)
OF_DRAFTS, OF_CHECK = slice(0, -3), slice(-3, None)


def prior(models: int) -> Floats:
    """[3, effects]"""
    effects = [*_OWN, *_OTHERS, *[_OF_ONE_PARTNER] * models, _UNCHECKED, _AFTER_REJECTION, _SURPRISE]
    return np.array(effects, np.float64).T


def rank_edges(drafts: Drafts, models: int) -> Floats:
    """[models, 2, steps]: where each model's lengths and confidences are cut."""
    edges, called = np.zeros((models, 2, len(LENGTH_RANKS))), drafts.models
    for model in np.unique(called[called != NOBODY]).tolist():
        for kind, (values, ranks) in enumerate(((drafts.tokens, LENGTH_RANKS), (drafts.confidence, CONFIDENCE_RANKS))):
            if len(own := values[(called == model) & np.isfinite(values)]):
                edges[model, kind] = np.quantile(own, ranks, method="lower")
    return edges


def read(drafts: Drafts, edges: Floats) -> AnyFloats:
    """[requests, 2, COLUMNS], with NaN for what was not seen."""
    called, seen = drafts.models, np.full((len(drafts), 2, COLUMNS), np.nan, np.float32)
    for kind, (name, values) in enumerate((("length", drafts.tokens), ("confidence", drafts.confidence))):
        seen[:, :, SIGNALS[name]] = (values[:, :, None] > edges[called, kind]) + 0 * values[:, :, None]
    seen[:, :, SIGNALS["cut_off"].start], seen[:, :, SIGNALS["refused"].start] = drafts.cut_off, drafts.refused
    seen[:, :, SIGNALS["agreement"].start] = drafts.agree[:, None]
    seen[:, 0, SIGNALS["verifier"].start] = drafts.verdict
    seen[called == NOBODY] = np.nan
    return seen


def columns_for(model: Ints, surprises: Floats, called: Ints, models: int) -> Floats:
    """[requests, n, columns] for the replies of `model`, which is [requests, n].

    `surprises` is what `read` gives, less what the request led one to expect, with 0 for what was not seen.
    """
    leads, partners = (model == called[:, :1])[:, :, None], (model == called[:, 1:])[:, :, None]
    lead, partner, paired = surprises[:, None, 0], surprises[:, None, 1], (called[:, 1] != NOBODY)[:, None, None]
    own = leads * lead + partners * partner
    others = (lead + partner - own) * np.where(paired, np.float32(0.5), np.float32(1))
    others[..., SIGNALS["agreement"]] *= ~(leads | partners)
    compared_with = np.where(partners, called[:, None, :1], called[:, None, 1:]) == np.arange(models)
    by_partner = compared_with * (leads | partners) * lead[..., SIGNALS["agreement"]]
    return np.concatenate([own + np.float32(SPILL) * others, others, by_partner], axis=2)


def check_columns(unchecked: Floats, rejection_chance: Floats) -> Floats:
    """For replies that the application's check never passed. `rejection_chance` is NaN where none was rejected before.

    The less a rejection was expected, the more it says about the request.
    """
    after = np.isfinite(rejection_chance)
    return np.stack(np.broadcast_arrays(unchecked, after, np.where(after, 1 - rejection_chance, 0)), axis=-1)
