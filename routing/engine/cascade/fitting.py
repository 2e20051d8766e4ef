"""Learning what drafts and rejections say. Their effects are fitted with the predictor, in one likelihood."""

from dataclasses import replace

import numpy as np

from routing.engine.arrays import AnyFloats, Bools, Floats, Ints
from routing.engine.cascade import signals
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.reader import Reader
from routing.engine.cascade.stages import CASES, new_stages, stage_keys
from routing.engine.inputs import Rows
from routing.engine.regression import Design, Prior, fit_logistic, logit, sigmoid
from routing.engine.satisfaction import Effects, Posterior, slope_doubts

MIN_DRAFTS = 40  # Of a stage, before anything is made of it.
SAMPLE = 1_000  # A stage's latest requests, which stand for its next.
RIDGE = 150.0  # In requests.
PROOF = 3.0  # Standard deviations of the Wald statistic.
REJECTION_SD = 0.6  # Of a model's log odds of being rejected, about what its satisfaction suggests.
REJECTION_SLOPES = 1.5


def blank_reader(rows: Rows, features: Floats, log_odds: Floats, effects: Floats, *, drafting: bool) -> Reader | None:
    """All that needs no label, or None where there is nothing to read. The last two arrays are the last predictor's."""
    models, live = len(effects), _live(rows)
    drafts, features, log_odds = Drafts(rows.drafts[live]), features[live], log_odds[live]
    rejected = drafts.rejected != NOBODY
    if not ((drafting and drafts.drafted.any()) or rejected.any()):
        return None
    edges, keys = signals.rank_edges(drafts, models), stage_keys(drafts)
    drafted = keys[(keys[:, 0] != NOBODY) & drafting]
    codes, counts = np.unique(drafted @ [models + 2, 1] + 2, return_counts=True)
    lead, aid = np.divmod(codes[counts >= MIN_DRAFTS], models + 2)
    stages = new_stages(lead, aid - 2, models, features.shape[1])
    stage, seen = stages.of(drafts), signals.read(drafts, edges)
    for each in range(len(stages)):
        stages.expected[each] = _expected(features[stage == each], seen[stage == each])
    first = np.where(rejected, drafts.rejected, rows.model[live])
    reader = Reader(
        edges=edges,
        stages=stages,
        rejections=_rejections(first, features, rejected, log_odds.mean(axis=0)),
        rejection_rate=float(rejected.mean()),
        effects=effects,
        covariance=np.zeros((models, 1 + effects.shape[1], 1 + effects.shape[1])),
    )
    for each in range(len(stages)):
        latest = np.flatnonzero(stage == each)[-SAMPLE:]
        stages.rescaling[each] = _rescaling(
            log_odds[latest], reader.shifts(reader.columns(features[latest], drafts[latest]))
        )
    return reader


def effects_on(reader: Reader, rows: Rows, features: Floats) -> Effects:
    drafts = Drafts(rows.drafts)
    columns = reader.columns(features, drafts, rows.model[:, None])[:, 0]
    columns[rows.example, signals.OF_CHECK.start] = reader.rejection_rate
    offset, factor = reader.rescaling(drafts)[:, np.arange(len(rows)), rows.model]
    return Effects(columns, offset, factor, signals.prior(len(reader.effects)))


def finished(reader: Reader, posterior: Posterior, rows: Rows, features: Floats) -> Reader:
    """With the effects that were found, the signals to trust, and how those tend to come out."""
    reader, live = replace(reader, effects=posterior.effects, covariance=posterior.effect_covariance), _live(rows)
    drafts, features, stages = Drafts(rows.drafts[live]), features[live], reader.stages
    stage, proven = stages.of(drafts), np.array([_proven(reader, model) for model in range(len(reader.effects))])
    stages.trusted[:] = proven[np.column_stack([stages.lead, np.maximum(stages.aid, 0)])]
    # Cases are of the signals themselves, whose chances depend on the request, and not of the surprises.
    unexpecting = replace(reader, stages=replace(stages, expected=0 * stages.expected))
    for each, lead in enumerate(stages.lead.tolist()):
        latest = np.flatnonzero(stage == each)[-SAMPLE:]
        members, stages.shifts[each] = _cases(
            reader.shifts(unexpecting.columns(features[latest], drafts[latest])), lead
        )
        stages.chances[each] = _ridge(features[latest], members.T).T
    return reader


def _live(rows: Rows) -> Ints:
    """The answers among the rows, oldest first."""
    live = np.flatnonzero(~rows.example)
    return live[np.argsort(rows.ordinal[live])]


def _expected(features: Floats, seen: AnyFloats) -> Floats:
    known = np.isfinite(seen := seen.reshape(len(seen), -1))
    means = np.where(known, seen, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return _ridge(features, np.where(known, seen, means)).reshape(-1, 2, signals.COLUMNS)


def _ridge(features: Floats, values: Floats) -> Floats:
    penalty = RIDGE * np.diag(np.arange(features.shape[1]) > 0)
    return np.asarray(np.linalg.solve(features.T @ features + penalty, features.T @ values))


def _rejections(first: Ints, features: Floats, rejected: Bools, levels: Floats) -> Floats:
    """A model that the application has not yet checked is taken to fail its check as it fails its users."""
    if not rejected.any():
        return np.zeros((len(levels), features.shape[1]))
    means = logit(float(rejected.mean())) - 0.8 * (levels - levels[first].mean())
    slopes = (REJECTION_SLOPES * each for each in slope_doubts())
    prior = Prior.tied(means, 1 + REJECTION_SD**2 * np.eye(len(levels)), *slopes)
    order = np.argsort(first, kind="stable")
    return fit_logistic(Design(features[order], first[order], len(levels)), rejected[order].astype(float), prior)


def _proven(reader: Reader, model: int) -> Bools:
    """The columns of the signals whose effect on this model's own draft is beyond chance."""
    proven = np.zeros(signals.COLUMNS, bool)
    for name, columns in signals.SIGNALS.items():
        effect, doubt = reader.effects[model, columns], reader.covariance[model, 1:, 1:][columns, columns]
        wald = effect @ np.linalg.solve(doubt, effect)
        # These two are seldom seen, and their prior is no guess.
        proven[columns] = name in ("cut_off", "refused") or wald > len(effect) + PROOF * np.sqrt(2 * len(effect))
    return proven


def _cases(shifts: Floats, lead: int) -> tuple[Floats, Floats]:
    """Requests grouped by how much worse their draft looks than the other models: each group's members and mean."""
    gap = shifts[:, lead] - 0.7 * shifts.mean(axis=1)
    low, high = np.quantile(gap, [0.01, 0.99])
    members = 1.0 * (np.digitize(gap, np.linspace(low, high, CASES + 1)[1:-1]) == np.arange(CASES)[:, None])
    return members, members @ shifts / np.maximum(members.sum(axis=1, keepdims=True), 1)


def _rescaling(before: Floats, shifts: Floats) -> Floats:
    """[models, 2], as `Reader.rescaling` explains."""
    count, models = before.shape
    columns = np.column_stack([np.ones(before.size), before.T.ravel()])
    design = Design(columns, np.repeat(np.arange(models), count), models, offset=shifts.T.ravel())
    return fit_logistic(design, sigmoid(before.T.ravel()), Prior(np.tile([0.0, 1.0], models), np.eye(2 * models)))
