"""Opening, explaining and closing divergences, and telling training which evidence they outdate."""

import numpy as np

from routing.engine.cascade.drafts import Drafts
from routing.engine.cusum import peak, quality_log_ratios, reporting_log_ratios
from routing.engine.inputs import Log, Rows, Terms
from routing.engine.labels import Labels
from routing.engine.learner import Learner
from routing.engine.regression import logit_of, sigmoid
from routing.engine.state import Cause, Divergence, Steering, Training, Watch

TESTED_ROWS = 4_000
CHECK_EVERY = 20  # New requests, audits or ended waits.
QUALITY_THRESHOLD = 10.5  # Log likelihood ratios.
REPORTING_THRESHOLD = 15.0
# A busy task is tested more often in a quarter of a year, so both rise with the log of its requests.
USUAL_REQUESTS = 100_000
BUSY_CAUTION = 0.8
WINDOWS_KEPT_IN_MIND = 3
QUALITY_CAUSE = 2.0
REPORTING_CAUSE = 4.0  # Higher, since it is users who pay when a worse model passes for a change in reporting.
TRUSTED_ERROR = 0.045  # A model is tested once its satisfaction is known this well.
RELEARN_RATES = 500  # Requests without tests after a change in reporting.
MIN_OPEN = 1_000  # Requests.
IDLE_SHARE = 0.05

Findings = tuple[Watch, tuple[Divergence, ...]]


def check(before: Steering, terms: Terms, learner: Learner, log: Log, now: Training, pace: float) -> Findings:
    """Run the tests over the rows whose feedback wait has passed. `learner` is for the pool of `terms`."""
    watch, still_open = before.watch, {d.model_key: d for d in before.divergences if d.model_key in terms.keys}
    seen = now.counted + now.audits + now.waited
    if abs(seen - watch.checked) < CHECK_EVERY:
        return watch, tuple(still_open.values())
    rows = log.latest(TESTED_ROWS, "waited", word_format=None)
    watch = watch.model_copy(update={"checked": seen, "tested_from": _tested_from(watch, learner, now.counted)})
    for key, divergence in list(still_open.items()):
        index = terms.keys.index(key)
        if divergence.cause == "unknown":
            own = rows[(rows.model == index) & (rows.ordinal >= divergence.since_ordinal)]
            still_open[key] = divergence = divergence.model_copy(update={"cause": _cause(own, divergence)})
            watch = _outdate(watch, divergence, now.counted) if divergence.cause != "unknown" else watch
        if _is_over(divergence, watch, rows, index):
            del still_open[key]
    caution = BUSY_CAUTION * np.log(max(min(now.counted, WINDOWS_KEPT_IN_MIND * pace) / USUAL_REQUESTS, 1))
    for _ in terms.pool:  # Several models may have changed at once.
        if not (found := _test(watch, terms, rows, now.counted, caution)):
            break
        watch, divergence = found
        still_open[divergence.model_key] = divergence
    return watch, tuple(still_open.values())


def _tested_from(watch: Watch, learner: Learner, counted: int) -> dict[str, int]:
    """Start testing each model that has become well known. Until then a surprise is only learning."""
    fit = learner.satisfaction
    level = sigmoid(fit.coefficients[:, 0])
    variances, slopes = np.diag(fit.level_covariance), np.maximum(level * (1 - level), 0.12)
    errors = np.sqrt(variances) * slopes
    return {
        key: watch.tested_from.get(key, counted)
        for key, error in zip(learner.keys, errors, strict=True)
        if key in watch.tested_from or error < TRUSTED_ERROR
    }


def _test(watch: Watch, terms: Terms, rows: Rows, counted: int, caution: float) -> tuple[Watch, Divergence] | None:
    """The best supported change, if any test has fired."""
    starts = np.array([watch.tested_from.get(key, np.inf) for key in terms.keys] + [np.inf])
    drafts = Drafts(rows.drafts)
    new_to_replacing = (drafts.doubt > TRUSTED_ERROR) & (rows.model != drafts.models[:, 0])
    rows = rows[(rows.ordinal >= starts[rows.model]) & ~new_to_replacing]
    if not len(rows):
        return None
    labels = Labels.of(rows)
    ratios = quality_log_ratios(rows, labels)
    drops = [peak(ratios * (rows.model == index)) for index in range(len(terms.pool))]
    excesses = [drop.evidence - _threshold(watch, key, counted) for drop, key in zip(drops, terms.keys, strict=True)]
    model = int(np.argmax(excesses))
    shift = max(map(peak, reporting_log_ratios(rows, labels)), key=lambda found: found.evidence)
    quality_excess, reporting_excess = excesses[model], shift.evidence - REPORTING_THRESHOLD
    if max(quality_excess, reporting_excess) < caution:
        return None
    suspect: Cause = "quality" if quality_excess >= reporting_excess else "reporting"
    stretch = rows[drops[model].start if suspect == "quality" else shift.start :]
    if suspect == "reporting":
        model = int(np.bincount(stretch.model).argmax())
    divergence = _describe(stretch[stretch.model == model], terms.keys[model], counted)
    return _outdate(watch, divergence.model_copy(update={"cause": suspect}), counted), divergence


def _threshold(watch: Watch, key: str, counted: int) -> float:
    """A model that has just been relearnt is predicted less well, which must not read as a second change."""
    lately = key in watch.changed_at and counted < watch.changed_at[key] + 2 * TESTED_ROWS
    return QUALITY_THRESHOLD * (2 if lately else 1)


def _describe(rows: Rows, key: str, counted: int) -> Divergence:
    """The satisfaction that best explains the rows' feedback at the old reporting rates, by profile likelihood."""
    labels, predicted = Labels.of(rows), rows.predicted
    shifted = sigmoid(logit_of(predicted) + np.linspace(-7, 7, 281)[:, None])
    likelihood = labels.log_likelihood(shifted, rows.complaint_rate, rows.praise_rate).sum(axis=1)
    levels = shifted.mean(axis=1)
    plausible = levels[likelihood >= likelihood.max() - 1.92]
    divergence = Divergence(
        model_key=key,
        since_ordinal=int(rows.ordinal[0]),
        requests=len(rows),
        labels=int(labels.known.sum()),
        predicted=float(predicted.mean()),
        observed=float(levels[likelihood.argmax()]),
        low=float(plausible.min()),
        high=float(plausible.max()),
        cause="unknown",
        raised_at=counted,
    )
    return divergence.model_copy(update={"cause": _cause(rows, divergence)})


def _cause(rows: Rows, divergence: Divergence) -> Cause:
    """Audits do not depend on who reports: they side with the observed level only if quality has changed."""
    labels = Labels.of(rows)
    verdicts = labels.verdict[labels.audited]
    levels = np.clip([divergence.predicted, divergence.observed], 0.02, 0.98)
    unchanged, changed = verdicts.sum() * np.log(levels) + (1 - verdicts).sum() * np.log(1 - levels)
    if changed - unchanged >= QUALITY_CAUSE:
        return "quality"
    return "reporting" if unchanged - changed >= REPORTING_CAUSE else "unknown"


def _outdate(watch: Watch, divergence: Divergence, counted: int) -> Watch:
    """Mark the evidence from before a change, and stop testing what must first be learnt again."""
    key, since = divergence.model_key, divergence.since_ordinal
    if divergence.cause == "reporting":
        return watch.model_copy(
            update={
                "tested_from": dict.fromkeys(watch.tested_from, counted + RELEARN_RATES),
                "changed_at": {other: at for other, at in watch.changed_at.items() if (other, at) != (key, since)},
                "reporting_changed_at": since,
            }
        )
    if watch.changed_at.get(key) == since and divergence.raised_at < counted:
        return watch
    tested_from = {other: at for other, at in watch.tested_from.items() if other != key}
    if watch.reporting_changed_at == since:  # It was first taken for a change in reporting.
        watch = watch.model_copy(update={"reporting_changed_at": 0})
    return watch.model_copy(update={"tested_from": tested_from, "changed_at": watch.changed_at | {key: since}})


def _is_over(divergence: Divergence, watch: Watch, rows: Rows, index: int) -> bool:
    """Over once the model is predicted well again, or traffic has left it. The least time open stops flapping."""
    if not len(rows) or rows.ordinal[-1] < divergence.raised_at + MIN_OPEN:
        return False
    relearnt = watch.tested_from.get(divergence.model_key, np.inf) <= rows.ordinal[-1]
    return bool(relearnt or np.mean(rows.model[-MIN_OPEN // 2 :] == index) < IDLE_SHARE)
