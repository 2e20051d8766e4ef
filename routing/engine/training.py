"""When to retrain, on what, and whether the result is fit to publish."""

from dataclasses import replace

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.assessment import MIN_AUDITS
from routing.engine.cascade import signals
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.fitting import blank_reader, effects_on, finished
from routing.engine.cascade.selection import with_choices
from routing.engine.features import Projection
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Log, Rows, Terms
from routing.engine.labels import Labels
from routing.engine.learner import Learner, Quality, known_models
from routing.engine.lengths import fit_lengths
from routing.engine.regression import sigmoid
from routing.engine.reporting import information
from routing.engine.satisfaction import Effects, Fit, fit_satisfaction
from routing.engine.state import Training, Watch
from routing.engine.token_habits import TokenHabits
from routing.engine.words import WORD_FORMAT

RECENT_ROWS = 12_000
PROBE_ROWS = 8_000
EXAMPLE_ROWS = 8_000
PROJECTION_ROWS = 3_000
PLANNING_ROWS = 300
MAX_PROJECTION_AGE = 20_000
READY_FOR_NEW_WORDS = 2 / 3  # The share of recent rows that must have words in a new format before it is read.
MIN_HELD_OUT = 10
WORSE_BY = 1.645  # Standard errors.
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
            (last.examples, now.examples, 10),
        )
    )


def train(
    current: Learner,
    terms: Terms,
    log: Log,
    watch: Watch,
    counted: int,
    rng: np.random.Generator,
    *,
    stale: bool = False,
    changed: bool = False,
    price: float = 0,
) -> Learner:
    """A new learner from a capped sample of the log, or `current` if the new one does worse on recent labels.

    A `stale` learner has learned from rows that no longer count, so it is no rival. Nor is one from before a
    model `changed`.
    """
    projection, projected_at = current.projection, current.projected_at
    known, warm = current.for_pool(terms), True
    word_format = _format_to_read(current, log)
    stale = stale or word_format != current.word_format
    parts = _sample(log, word_format)
    rows, rival_features = _join(parts, projection)
    features = rival_features
    if (
        stale
        or not projection.is_fitted
        or counted >= projected_at + min(max(2 * projected_at, 100), MAX_PROJECTION_AGE)
    ):
        latest = sample_of_prompts(parts[0][-PROJECTION_ROWS:], parts[-1])
        prompts = latest[latest.requests.words.totals() > 0]
        projection, warm = Projection.fit(prompts.requests, rng), False
        projected_at = counted if 2 * len(prompts) >= len(latest) else 0  # With too few words, fit it again soon.
        features = _join(parts, projection)[1]
    changes = np.array([watch.changed_at.get(key, 0) for key in terms.keys]), watch.reporting_changed_at
    known_effects = (
        known.reader.effects if known.reader else np.tile(signals.prior(len(terms.pool))[0], (len(terms.pool), 1))
    )
    log_odds = rival_features @ known.satisfaction.coefficients.T
    reader = blank_reader(rows, features, log_odds, known_effects, drafting=terms.cascade)
    effects = effects_on(reader, rows, features) if reader else Effects.none(len(rows))
    rival = known.satisfaction, known_effects[:, : effects.columns.shape[1]]
    start = rival if warm else None
    # The rival may have learned from a file's rows, whatever their ordinal, and would then win unfairly.
    held_out = (rows.ordinal >= current.trained_at) & ~rows.imported & (rng.random(len(rows)) < 0.5)
    if not (stale or changed) and current.keys == terms.keys and Labels.of(rows[held_out]).known.sum() >= MIN_HELD_OUT:
        trial = fit_satisfaction(terms, rows[~held_out], features[~held_out], effects[~held_out], *changes, start)
        start = trial.fit, trial.effects
        gain = _log_likelihood(*start, rows[held_out], features[held_out], effects[held_out])
        gain -= _log_likelihood(*rival, rows[held_out], rival_features[held_out], effects[held_out])
        if gain.sum() < -WORSE_BY * np.linalg.norm(gain):
            return current
    posterior = fit_satisfaction(terms, rows, features, effects, *changes, start)
    fit, reader = posterior.fit, reader and finished(reader, posterior, rows, features)
    calls = ~(rows.example & Drafts(rows.drafts).drafted)  # A judged draft is in its request's row too.
    learner = Learner(
        keys=terms.keys,
        projection=projection,
        satisfaction=fit,
        labels=_labels_worth(rows[rows.ordinal >= changes[0][rows.model]], fit, len(terms.pool)),
        lengths=_lengths(rows[calls], features[calls], len(terms.pool)),
        habits=TokenHabits.fit(rows[calls], len(terms.pool)),
        reader=reader,
        word_format=word_format,
        projected_at=projected_at,
        trained_at=counted,
        quality=_quality(rows[~rows.example]),
    )
    return _with_stages(learner, terms, rows, parts[0][-PLANNING_ROWS:], price) if reader and terms.cascade else learner


def _with_stages(learner: Learner, terms: Terms, rows: Rows, recent: Rows, price: float) -> Learner:
    if learner.reader is None:
        return learner
    live, leads = rows[~rows.example], Drafts(recent.drafts).models[:, 0]
    heard = information(float(live.predicted.mean()), learner.complaint_rate, learner.praise_rate)
    reader = with_choices(
        learner.reader,
        Forecaster(terms, learner).forecast(recent.requests),
        price,
        drafts=Drafts(live.drafts),
        labelled=heard + (1 - heard) * float(Labels.of(recent).audited.mean()),
        recent=leads[leads != NOBODY],
        usable=known_models(terms, learner),
    )
    return replace(learner, reader=reader)


def _lengths(rows: Rows, features: Floats, models: int) -> Floats:
    """Drafts that were not delivered count too, or a model whose long replies are replaced would seem cheap."""
    drafts = Drafts(rows.drafts)
    row, place = np.nonzero((drafts.models != NOBODY) & (drafts.models != rows.model[:, None]))
    if not len(row):
        return fit_lengths(features, rows.model, rows.output_tokens, models)
    model = np.append(rows.model, drafts.models[row, place])
    order, tokens = np.argsort(model, kind="stable"), np.append(rows.output_tokens, drafts.tokens[row, place])
    return fit_lengths(features[np.append(np.arange(len(rows)), row)[order]], model[order], tokens[order], models)


def sample_of_prompts(recent: Rows, examples: Rows) -> Rows:
    """Live requests, or the examples' for as long as those are many more."""
    from_files = examples[examples.imported]
    if not len(from_files):
        return recent
    of_one_model = from_files[from_files.model == np.bincount(from_files.model + 1).argmax() - 1]
    return of_one_model[-PROJECTION_ROWS:] if len(of_one_model) > 2 * len(recent) else recent


def _labels_worth(rows: Rows, fit: Fit, models: int) -> Floats:
    """Ratings and silence are worth a part of a verdict, once enough verdicts have shown how users report."""
    labels = Labels.of(rows)
    verdicts = np.bincount(rows.model, labels.audited, models)
    if (labels.audited & ~rows.example).sum() < MIN_AUDITS:
        return verdicts.astype(np.float64)
    worth = [information(level, *fit.rates) for level in sigmoid(fit.coefficients[:, 0]).tolist()]
    return np.asarray(verdicts + np.bincount(rows.model, labels.listened & ~labels.audited, models) * worth)


def _log_likelihood(fit: Fit, found: Floats, rows: Rows, features: Floats, effects: Effects) -> Floats:
    of_request = effects.offset + effects.factor * (features * fit.coefficients[rows.model]).sum(axis=1)
    predicted = sigmoid(of_request + (effects.columns * found[rows.model]).sum(axis=1))
    return Labels.of(rows).log_likelihood(predicted, *fit.rates)


def _format_to_read(current: Learner, log: Log) -> int:
    """A predictor goes on reading words as it learned them, until the new format has enough rows to teach as much."""
    if current.word_format == WORD_FORMAT:
        return WORD_FORMAT
    has_words = log.latest(RECENT_ROWS, "all", word_format=WORD_FORMAT).requests.words.totals() > 0
    return WORD_FORMAT if has_words.sum() >= READY_FOR_NEW_WORDS * len(has_words) else current.word_format


def _sample(log: Log, word_format: int) -> list[Rows]:
    """Recent rows, older probes and, last, the examples. A busy task's recent rows may all be waiting for feedback."""
    parts = [log.latest(RECENT_ROWS, "all", word_format=word_format)]
    if len(parts[0]) == RECENT_ROWS:
        if parts[0].waited.mean() < 0.5:
            parts.append(log.latest(RECENT_ROWS, "waited", word_format=word_format))
        parts.append(log.latest(PROBE_ROWS, "probes", word_format=word_format))
    return [*parts, log.examples(EXAMPLE_ROWS, word_format=word_format)]


def _join(parts: list[Rows], projection: Projection) -> tuple[Rows, Floats]:
    """The distinct rows of models that are still in the pool, sorted by model, and their features."""
    features = np.vstack([projection.features(part.requests) for part in parts])
    names = vars(parts[0]).keys() - {"words"}
    rows = Rows(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names}, words=None)
    live = len(rows) - len(parts[-1])
    order: Ints = np.append(np.unique(rows.ordinal[:live], return_index=True)[1], np.arange(live, len(rows)))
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
