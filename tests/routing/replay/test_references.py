import numpy as np
import pytest
from scipy.optimize import linprog

from routing.replay.references import references
from tests.support.synthetic import make_workload

POOL = {"quality": (0.6, 0.65, 0.9), "prices": (0.2, 1.5, 2.0)}


def cheapest(scores, cost, target):
    count, models = scores.shape
    one_each = np.kron(np.eye(count), np.ones(models))
    return linprog(cost.ravel(), [-scores.ravel()], [-target * count], one_each, np.ones(count)).fun / count


@pytest.mark.parametrize("target", [0.5, 0.75, 0.88])
def test_the_mix_and_the_oracle_agree_with_a_linear_programme(target):
    workload, rows = make_workload(**POOL, target=target), np.arange(40)
    found, scores, cost = references(workload, rows), workload.trace.scores[rows], 1e3 * workload.cost[rows]
    assert 1e3 * found.oracle.cost == pytest.approx(cheapest(scores, cost, target))
    assert 1e3 * found.best_fixed_mix.cost == pytest.approx(cheapest(scores.mean(0)[None], cost.mean(0)[None], target))


def test_the_cheapest_compliant_model_meets_the_target():
    assert references(make_workload(**POOL)).cheapest_compliant.name == "m2"


def test_nothing_meets_a_target_out_of_reach():
    found = references(make_workload(**POOL, target=0.99))
    assert (found.cheapest_compliant, found.best_fixed_mix, found.oracle) == (None, None, None)
