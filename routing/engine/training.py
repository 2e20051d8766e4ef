"""When to retrain, on what, and whether the result is fit to publish."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.features import Projection
from routing.engine.inputs import Log, Rows, Terms
from routing.engine.learner import Learner, Quality
from routing.engine.lengths import fit_lengths
from routing.engine.satisfaction import Labels, fit_satisfaction
from routing.engine.state import Training, Watch
from routing.engine.words import Words

RECENT_ROWS = 12_000
PROBE_ROWS = 8_000
PROJECTION_ROWS = 3_000
QUALITY_LABELS = 500
GROWTH = 0.10  # Retrain when the evidence has grown by this share.
MAX_GAP = 2_500  # And after this many requests at the latest.


def is_due(last: Training, now: Training) -> bool:
    """Whether enough is new. Labels can arrive with no new request, and leave when the window moves on."""
    return any(
        abs(new - old) >= min(max(GROWTH * old, least), MAX_GAP)
        for old, new, least in (
            (last.counted, now.counted, 50),
            (last.audits, now.audits, 10),
            (last.waited, now.waited, 50),
        )
    )


def train(current: Learner, terms: Terms, log: Log, watch: Watch, counted: int, rng: np.random.Generator) -> Learner:
    """A new learner from a capped sample of the log."""
    current = current.for_pool(terms)
    projection, projected_at, start = current.projection, current.projected_at, current.satisfaction
    if counted >= projected_at + min(max(2 * projected_at, 100), 20_000):
        prompts = log.latest(PROJECTION_ROWS, "all", words=True)
        projection, projected_at, start = Projection.fit(words_of(prompts), prompts.input_tokens, rng), counted, None
    rows, features = _sample(log, projection)
    changed_at = np.array([watch.changed_at.get(key, 0) for key in terms.keys])
    return Learner(
        keys=terms.keys,
        projection=projection,
        satisfaction=fit_satisfaction(terms, rows, features, changed_at, watch.reporting_changed_at, start),
        lengths=fit_lengths(features, rows.model, rows.output_tokens, len(terms.pool)),
        projected_at=projected_at,
        trained_at=counted,
        quality=_quality(rows),
    )


def words_of(rows: Rows) -> Words:
    if rows.words is None:
        raise ValueError("The log gave rows without the word counts that were asked for.")
    return rows.words


def _sample(log: Log, projection: Projection) -> tuple[Rows, Floats]:
    """Recent rows and older probes, sorted by model. A busy task's recent rows may all be waiting for feedback."""
    parts = [log.latest(RECENT_ROWS, "all", words=True)]
    if len(parts[0]) == RECENT_ROWS:
        if parts[0].waited.mean() < 0.5:
            parts.append(log.latest(RECENT_ROWS, "waited", words=True))
        parts.append(log.latest(PROBE_ROWS, "probes", words=True))
    features = np.vstack([projection.features(words_of(part), part.input_tokens) for part in parts])
    names = vars(parts[0]).keys() - {"words"}
    rows = Rows(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
    order: Ints = np.unique(rows.ordinal, return_index=True)[1]
    order = order[rows.model[order] >= 0]
    order = order[np.argsort(rows.model[order].astype(np.int16), kind="stable")]
    return rows[order], features[order]


def _quality(rows: Rows) -> Quality:
    labels = Labels.of(rows)
    audited = np.flatnonzero(labels.audited)
    latest = audited[np.argsort(rows.ordinal[audited])[-QUALITY_LABELS:]]
    if len(latest) < 30:
        return Quality(len(latest))
    verdict, predicted = labels.verdict[latest], np.clip(rows.predicted[latest], 1e-6, 1 - 1e-6)
    gaps = np.bincount((predicted * 5).astype(int), verdict - predicted)
    return Quality(
        labels=len(latest),
        log_loss=float(-np.mean(verdict * np.log(predicted) + (1 - verdict) * np.log1p(-predicted))),
        accuracy=float(np.mean(np.where(predicted >= 0.5, verdict, 1 - verdict))),
        calibration_error=float(np.abs(gaps).sum() / len(latest)),
    )
