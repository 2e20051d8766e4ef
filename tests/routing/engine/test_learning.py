import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.engine.inputs import NO_LABEL
from routing.engine.learner import Learner
from routing.engine.predictor_file import from_bytes, to_bytes
from routing.engine.regression import sigmoid
from routing.engine.state import Steering
from routing.engine.training import RECENT_ROWS
from tests.support.synthetic import ANY_ROWS, learn, make_rows, make_terms, users


def two_models(count=8_000, quality=(0.6, 0.9), **columns):
    model = np.arange(count) % 2
    return users(np.random.default_rng(1), np.array(quality)[model], model=model, **columns)[0]


def levels(state):
    return sigmoid(state.learner.satisfaction.coefficients[:, 0])


@pytest.mark.parametrize("rates", [(0.4, 0.05), (0.3, 0), (0.05, 0.3), (0, 0)])
def test_quality_and_reporting_rates_are_told_apart(rates):
    state = learn(two_models(rates=rates, audited=0.15))
    assert levels(state) == pytest.approx([0.6, 0.9], abs=0.04)
    assert (state.learner.complaint_rate, state.learner.praise_rate) == pytest.approx(rates, abs=0.05)


def test_a_busy_task_learns_from_rows_older_than_its_feedback_wait():
    count = RECENT_ROWS + 8_000
    waited = np.arange(count) < 8_000
    state = learn(two_models(count, waited=waited))
    assert state.learner.complaint_rate == pytest.approx(0.4, abs=0.06)


def test_ratings_teach_before_their_wait_has_passed():
    first, second = levels(learn(two_models(1_000, quality=(0.9, 0.5), waited=False, audited=0.0)))
    assert first > second


def test_a_lenient_judge_does_not_inflate_the_predictor():
    rng, rows = np.random.default_rng(2), two_models(audited=0.3)
    judge = np.where(rows.reviewer == NO_LABEL, NO_LABEL, (rows.reviewer == 1) | (rng.random(len(rows)) < 0.5))
    reviewer = np.where(rng.random(len(rows)) < 0.3, rows.reviewer, NO_LABEL)
    assert levels(learn(replace(rows, judge=judge, reviewer=reviewer))).mean() == pytest.approx(0.75, abs=0.03)


def test_output_lengths_are_learnt_from_the_outcomes_that_were_reported():
    tokens = np.tile([50, 400, np.nan, np.nan], 500)
    assert np.exp(learn(two_models(2_000, output_tokens=tokens)).learner.lengths[:, 0]) == pytest.approx(
        [50, 400], 0.02
    )


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("columns", [{"output_tokens": np.nan}, {"model": -1}, {"input_tokens": 0}, {"rating": 0}])
def test_a_bare_log_still_gives_a_state_that_can_be_stored(count, columns):
    state = learn(make_rows(count, **columns))
    assert Steering.model_validate_json(state.steering.model_dump_json()).status == "unverified"
    assert from_bytes(to_bytes(state.learner)).keys == ("m0", "m1")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(ANY_ROWS, st.sampled_from([(0, 0), (0, 1), (1, 1), (1e-4, 1e9)]), st.floats(0.01, 1))
def test_any_log_gives_a_state_that_can_be_stored(rows, prices, target):
    terms = make_terms(prices, target)
    state = learn(rows, terms, previous=learn(rows[:1], terms))
    assert Steering.model_validate_json(state.steering.model_dump_json()) == state.steering
    assert from_bytes(to_bytes(state.learner)).keys == terms.keys


def test_an_update_without_news_changes_nothing():
    rows = two_models()
    first = learn(rows)
    second = learn(rows, previous=first)
    assert second.learner is first.learner
    assert second.steering.price == first.steering.price


def test_late_audits_alone_cause_retraining():
    rows = two_models()
    first = learn(replace(rows, reviewer=np.full(len(rows), NO_LABEL)))
    assert learn(rows, previous=first).learner is not first.learner


def test_a_backlog_raises_the_price():
    tokens = np.random.default_rng(0).uniform(10, 2_000, 8_000)
    ahead, behind = (learn(two_models(target=past, input_tokens=tokens)).steering for past in (0.7, 0.85))
    assert ahead.backlog == 0 < behind.backlog
    assert ahead.price < behind.price


def test_a_worse_predictor_is_not_published():
    good = two_models(9_000, audited=0.3)
    current = learn(good[:8_000])
    # The old rows are now credited to the wrong models, so a predictor trained on them gets the new ones wrong.
    spoilt = replace(good, model=np.where(good.ordinal < 8_000, 1 - good.model, good.model))
    assert learn(spoilt, previous=current).learner is current.learner
    assert learn(good, previous=current).learner is not current.learner


def test_a_target_out_of_reach_is_said_so_with_the_best_level():
    steering = learn(two_models(target=0.98, audited=0.2), make_terms(target=0.98)).steering
    assert steering.status == "unreachable"
    assert steering.reachable == pytest.approx(0.9, abs=0.03)


def test_a_model_that_was_never_tried_keeps_a_target_within_reach():
    rows = users(np.random.default_rng(0), np.full(3_000, 0.6), audited=0.2)[0]
    assert learn(rows).steering.status == "breached"


def test_audits_thin_out_once_the_interval_is_within_half_a_point():
    terms = make_terms(audit_rate=0.5)
    assert learn(two_models(audited=0.5), terms).steering.audits.share_of_rate == 1
    assert learn(two_models(60_000, audited=0.5), terms).steering.audits.share_of_rate < 0.5


def test_quality_is_that_of_the_predictions_made_before_the_audits():
    quality = learn(make_rows(100, audit_probability=1, reviewer=[1, 0] * 50, predicted=0.8)).learner.quality
    assert quality.labels == 100
    assert (quality.accuracy, quality.calibration_error) == pytest.approx((0.5, 0.3))
    assert quality.log_loss == pytest.approx(-np.log(0.8 * 0.2) / 2)


def test_a_stored_learner_is_the_same_learner():
    learner = learn(two_models(500)).learner
    assert to_bytes(from_bytes(to_bytes(learner))) == to_bytes(learner)


def spoilt_blob(**arrays):
    stored, buffer = dict(np.load(io.BytesIO(to_bytes(Learner.untrained(make_terms()))))), io.BytesIO()
    np.savez(buffer, **stored | arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "blob",
    [
        b"",
        b"not a snapshot",
        spoilt_blob()[:-50],
        spoilt_blob(rates=np.array([np.nan, 0])),
        spoilt_blob(rates=np.array([2.0, 0])),
        spoilt_blob(lengths=np.zeros((3, 3))),
        spoilt_blob(level_covariance=np.zeros((2, 2))),
        spoilt_blob(idf=np.array([{}], dtype=object)),
        spoilt_blob(header=np.frombuffer(b'{"format": 2}', np.uint8)),
    ],
    ids=range(9),
)
def test_a_spoilt_snapshot_is_refused(blob):
    with pytest.raises(ValueError):
        from_bytes(blob)
