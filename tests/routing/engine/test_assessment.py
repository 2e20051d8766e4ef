from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from routing.engine.assessment import assess, status_of
from routing.engine.evidence import Evidence, tally
from routing.engine.inputs import NO_LABEL
from tests.support.synthetic import ANY_ROWS, by_model, make_rows, users

seeded = settings(derandomize=True, deadline=None, max_examples=80)


@seeded
@given(ANY_ROWS)
def test_any_evidence_gives_an_ordered_interval_or_none(rows):
    found = assess(by_model(rows))
    assert np.isfinite([found.shortfall, found.standard_error]).all()
    assert found.estimate is None if found.audits < 30 else 0 <= found.low <= found.estimate <= found.high <= 1


@seeded
@given(ANY_ROWS)
def test_a_rows_tally_depends_on_that_row_alone(rows):
    alone = tally(replace(rows[-1:], model=np.array([5])))
    np.testing.assert_allclose(alone.values[0], tally(rows).values[-1])


@seeded
@given(ANY_ROWS)
def test_evidence_without_the_judge_is_as_if_it_had_said_nothing(rows):
    unjudged = replace(rows, judge=np.full(len(rows), NO_LABEL))
    np.testing.assert_allclose(tally(rows).without_judge().values, tally(unjudged).values)


@seeded
@given(ANY_ROWS)
def test_withdrawn_feedback_leaves_no_trace(rows):
    silent = by_model(make_rows(len(rows), model=rows.model))
    restated = silent.values.copy()
    for change in (by_model(rows).values / 3, by_model(rows).values * 2 / 3, -by_model(rows).values):
        restated += change
    found = assess(Evidence(restated))
    assert (found.audits, found.basis) == (0, "none")
    assert found.shortfall == pytest.approx(assess(silent).shortfall)


@pytest.mark.parametrize("strata", [0, 1, 3])
def test_no_evidence_claims_nothing(strata):
    found = assess(Evidence(np.zeros((strata, len(Evidence.COLUMNS)))))
    assert (found.answers, found.target, found.backlog, status_of(found, 0.5)) == (0, None, 0, "unverified")


def test_silence_is_evidence_only_after_the_wait():
    assert assess(by_model(make_rows(100, waited=False))).shortfall == pytest.approx(75 - 80)
    assert assess(by_model(make_rows(100))).shortfall == pytest.approx(75 - 100 * 0.76 / 0.88)


def test_neither_thumbs_nor_undrawn_verdicts_are_audits():
    assert assess(by_model(make_rows(100, rating=1, reviewer=1, judge=1))).audits == 0


def test_ratings_declared_random_are_audits():
    found = assess(by_model(make_rows(400, rating=[1, 1, 1, 0] * 25 + [NO_LABEL] * 300, rating_is_random=True)))
    assert (found.audits, found.basis) == (100, "declared_random")
    assert found.estimate == pytest.approx(0.75)


def test_each_decision_keeps_the_target_that_was_in_force():
    found = assess(by_model(make_rows(100, waited=False, target=[0.8] * 99 + [0.9])))
    assert found.backlog == pytest.approx(0.1)


def test_unanimous_audits_do_not_claim_certainty():
    found = assess(by_model(make_rows(3_000, audit_probability=[0.01] * 30 + [0] * 2_970, reviewer=1)))
    assert 0.85 < found.low < 0.92


@pytest.mark.parametrize(("satisfied", "status"), [(90, "holding"), (72, "at_risk"), (50, "breached")])
def test_the_status_follows_the_interval(satisfied, status):
    verdicts = (np.arange(2_000) < satisfied).astype(int)
    rows = make_rows(2_000, audit_probability=(np.arange(2_000) < 100) * 0.05, reviewer=verdicts)
    found = assess(by_model(rows))
    assert (status_of(found, 0.75), found.proven) == (status, status == "holding")


def errors_and_coverage(draw):
    results = [(assess(by_model(rows)), happy.mean()) for rows, happy in map(draw, np.random.default_rng(0).spawn(150))]
    error = np.mean([found.estimate - truth for found, truth in results])
    return error, np.mean([found.low <= truth <= found.high for found, truth in results])


@pytest.mark.parametrize("rates", [(0.4, 0.05), (0.05, 0.3), (0, 0)])
def test_the_estimate_is_right_however_wrong_the_predictions_and_rates_are(rates):
    model = np.arange(4_000) % 2
    error, coverage = errors_and_coverage(lambda rng: users(rng, 0.45 + 0.3 * model, rates=rates, model=model))
    assert abs(error) < 0.007
    assert coverage >= 0.9


def test_audits_are_weighted_by_their_chance():
    early = np.arange(6_000) < 1_500
    error, coverage = errors_and_coverage(lambda rng: users(rng, 0.5 + 0.4 * early, audited=0.04 + 0.16 * early))
    assert abs(error) < 0.007
    assert coverage >= 0.9


def judged(rng, reviewed=0.4):
    rows, happy = users(rng, np.full(5_000, 0.6), audited=0.1)
    passes = rng.random(len(rows)) < np.where(happy, 0.95, 0.25)
    reviewer = np.where(rng.random(len(rows)) < reviewed, rows.reviewer, NO_LABEL)
    return replace(rows, judge=np.where(rows.audit_probability > 0, passes, NO_LABEL), reviewer=reviewer), happy


def test_paired_verdicts_correct_a_lenient_judge():
    error, coverage = errors_and_coverage(judged)
    assert abs(error) < 0.007
    assert coverage >= 0.9


@pytest.mark.parametrize(("reviewed", "basis"), [(0, "judge"), (0.4, "corrected_judge"), (1, "reviewers")])
def test_the_basis_names_who_gave_the_verdicts(reviewed, basis):
    assert assess(by_model(judged(np.random.default_rng(0), reviewed)[0])).basis == basis


def test_a_target_that_was_only_guessed_leaves_no_surplus():
    guessed = np.arange(1_000) < 200
    columns = {"target": np.where(guessed, 0.73, 0.90), "target_error": np.where(guessed, 0.2, 0.015)}
    found = assess(by_model(users(np.random.default_rng(0), np.full(1_000, 0.9), **columns)[0]))
    assert (found.target, found.target_error) == pytest.approx((0.90, 0.015), abs=0.001)
