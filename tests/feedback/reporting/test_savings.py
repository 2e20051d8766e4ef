import numpy as np
import pytest

from feedback.reporting.savings import saving_of
from feedback.rollups.buckets import DAY
from feedback.rollups.read import Totals
from feedback.rollups.usage import Usage
from routing.engine.evidence import Evidence


def totals(cost, routed, day=0, **usage):
    """A row for each request."""
    ones = np.ones(len(cost))
    columns = {"requests": ones, "cost_reported": ones, "cost_usd": cost, "cost_usd_squared": cost**2} | usage
    zeros = np.zeros(len(cost), dtype=int)
    return Totals(zeros + day * DAY, routed, zeros, zeros, Usage.of(**columns), Evidence.of(requests=ones))


def test_without_a_control_group_it_is_an_estimate_net_of_the_judge():
    saving = saving_of(totals(np.ones(100), np.full(100, True), safe_cost_usd=5, judge_cost_usd=0.5))
    assert (saving.usd, saving.share, saving.measured) == (350, 0.7, False)


def test_nothing_is_saved_while_nothing_is_routed():
    assert saving_of(totals(np.ones(100), np.full(100, False))) is None


def test_costs_that_were_never_reported_measure_nothing():
    assert not saving_of(totals(np.ones(100), np.arange(100) < 50, cost_reported=0)).measured


def test_a_control_group_that_has_ended_measures_nothing_after_it():
    assert not saving_of(totals(np.ones(200), np.arange(200) >= 50, day=np.arange(200) // 100)).measured


def test_a_rollout_that_widens_as_requests_get_dearer_is_no_loss():
    day = np.arange(2000) // 1000
    routed = np.arange(2000) % 1000 < np.where(day, 900, 100)
    assert saving_of(totals(1.0 + 9 * day, routed, day)).usd == pytest.approx(0)


def test_the_measured_interval_covers_the_true_saving():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        size, routed = rng.lognormal(size=2000), rng.random(2000) < 0.8
        saving = saving_of(totals(np.where(routed, size, 4 * size), routed, day=np.arange(2000) // 400))
        covered.append(saving.low <= 3 * size[routed].sum() <= saving.high)
    assert 0.92 <= np.mean(covered) <= 0.99
