from itertools import groupby

import numpy as np
import pytest

from routing.replay.scenario import Change, Scenario
from routing.replay.simulation import simulate
from tests.support.synthetic import make_workload

WORKLOAD = make_workload(quality=(0.8, 0.9), target=0.75)


def run_with(update_every=100, audit_rate=0.1, at=3_000, **change):
    scenario = Scenario(change=[Change(at=at, **change)] if change else [], update_every=update_every)
    return simulate(WORKLOAD, requests=at + 4_000, audit_rate=audit_rate, scenario=scenario)


def opened(run):
    return [(step.requests, divergence) for step in run.timeline for divergence in step.divergences]


@pytest.fixture(scope="module")
def degraded():
    return run_with(loses_points=25)


def test_a_healthy_task_raises_nothing():
    assert not opened(run_with())


def test_a_degraded_model_is_named_with_its_evidence(degraded):
    at, divergence = opened(degraded)[0]
    assert (divergence.model_key, opened(degraded)[-1][1].cause) == ("m0", "quality")
    assert 3_000 < at <= 3_900
    assert divergence.since_ordinal == pytest.approx(3_000, abs=200)
    assert divergence.low < divergence.observed < divergence.high < divergence.predicted
    assert 0 < divergence.labels < divergence.requests


def test_traffic_moves_and_the_target_is_met_again(degraded):
    assert degraded.model[2_000:3_000].mean() < 0.2 < 0.5 < degraded.model[5_000:].mean()
    assert degraded.score[5_000:].mean() >= 0.73  # Back within two points.


def test_a_divergence_opens_once_and_closes_itself(degraded):
    assert [key for key, _ in groupby(bool(step.divergences) for step in degraded.timeline)] == [False, True, False]


def test_a_change_is_found_however_seldom_the_test_runs():
    assert opened(run_with(update_every=1_000, at=6_000, loses_points=25))[0][0] in (7_000, 8_000)


@pytest.mark.parametrize("factor", [0.3, 2.2])
def test_a_change_in_reporting_is_not_blamed_on_quality(factor):
    run = run_with(audit_rate=0.2, reporting_factor=factor)
    assert opened(run)[-1][1].cause == "reporting"
    assert run.state.learner.complaint_rate == pytest.approx(0.4 * factor, rel=0.25)
    assert np.mean(run.model[6_000:]) < 0.2
