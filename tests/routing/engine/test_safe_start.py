"""A model earns its traffic: whole runs on made-up pools whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from routing.engine.costs import JudgePrice
from routing.replay.scenario import Change, Scenario
from routing.replay.simulation import simulate
from tests.support.synthetic import make_workload

WITH_A_BAD_MODEL = make_workload((0.2, 0.92, 0.94), (0.2, 0.3, 3.0), 0.85)


def with_terms(workload, **changes):
    return replace(workload, terms=replace(workload.terms, **changes))


@pytest.mark.parametrize("trials", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_first_day_hurts_no_user_and_still_leaves_the_safe_model(trials, seed):
    run = simulate(with_terms(WITH_A_BAD_MODEL, trials=trials), requests=2_000, seed=seed)
    assert (run.score.cumsum() / np.arange(1, 2_001))[100:].min() >= 0.82
    assert np.mean(run.model[0 if trials else 1_500 :] != 2) >= 0.7
    assert run.tried.any() == trials


@pytest.mark.parametrize("trials", [True, False])
def test_a_bad_model_that_joins_gets_little(trials):
    scenario = Scenario(change=[Change(at=2_000, model="m0", joins=True)])
    run = simulate(with_terms(WITH_A_BAD_MODEL, trials=trials), requests=2_400, scenario=scenario)
    assert np.mean(run.model[2_000:] == 0) <= 0.05


@pytest.mark.parametrize("trials", [True, False])
@pytest.mark.parametrize("safe_level", [0.6, 0.9])
def test_a_largest_drop_is_kept_and_used_whatever_the_safe_model_gives(trials, safe_level):
    workload = with_terms(make_workload((safe_level - 0.2, safe_level)), max_drop=0.05, trials=trials)
    run = simulate(workload, requests=12_000)
    assert 0.01 < workload.trace.scores[run.row, 1].mean() - run.satisfaction < 0.06
    assert run.assessment.against_target[0] < run.assessment.low


def test_a_dear_judge_gets_fewer_audits_and_the_rate_stays_the_ceiling():
    workload = with_terms(make_workload(), trials=True)
    dear, cheap = (simulate(workload, requests=25_000, judge=JudgePrice(usd)).audits for usd in (0.05, 1e-6))
    assert dear < 0.7 * cheap
    assert cheap < 0.053 * 25_000


def test_imported_examples_save_trials_and_are_no_part_of_the_sla():
    workload = with_terms(WITH_A_BAD_MODEL, trials=True)
    cold, warm = (simulate(workload, requests=500, warm_start=count) for count in (0, 300))
    assert warm.tried.sum() < cold.tried.sum() / 2
    assert (warm.assessment.answers, warm.assessment.audits) == (500, warm.audits)


def test_a_task_goes_on_learning_after_an_import():
    ten = with_terms(make_workload(tuple(np.linspace(0.4, 0.9, 10)), tuple(np.geomspace(0.1, 3, 10))), trials=True)
    runs = [simulate(ten, requests=100, warm_start=300, seed=seed) for seed in range(6)]
    assert [run.state.learner.trained_at for run in runs] == [100] * 6


def test_where_users_say_nothing_a_dear_judge_still_gets_the_audit_rate():
    workload = with_terms(make_workload(), trials=True)
    run = simulate(workload, feedback="0,0", requests=20_000, judge=JudgePrice(0.05))
    assert run.audit[10_000:].mean() > 0.04
