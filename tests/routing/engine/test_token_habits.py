import numpy as np
import pytest

from routing.engine.costs import Prices
from routing.engine.forecast import Forecaster
from routing.engine.inputs import PoolModel, Requests
from routing.engine.words import stack_words
from tests.support.synthetic import learn, make_rows, make_terms


def forecast(rows, prices, tokens, repeated=0.0):
    terms = make_terms(pool=tuple(PoolModel(f"m{at}", each) for at, each in enumerate(prices)))
    request = Requests(stack_words([b""]), np.array([float(tokens)]), np.array([repeated]))
    return Forecaster(terms, learn(rows, terms).learner).forecast(request).cost[0]


def test_a_turn_is_forecast_with_each_models_own_number_of_steps():
    calls = np.where(np.arange(400) % 2, 2.0, 8.0)
    sent = calls * 1000 + 500 * calls * (calls - 1) / 2
    used = {"calls": calls, "estimated_tokens": sent, "billed_tokens": sent, "output_tokens": 50 * calls}
    rows = make_rows(400, model=np.arange(400) % 2, input_tokens=1000.0, **used)
    expected = [(22_000 * 1 + 400 * 4) / 1e6, (2500 * 3 + 100 * 12) / 1e6]
    assert forecast(rows, [Prices(1, 4), Prices(3, 12)], 1000) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize(("hit_when_warm", "share"), [(True, 0.9), (False, 0.0)])
def test_a_seldom_used_models_cold_cache_is_not_what_it_would_cost_alone(hit_when_warm, share):
    number = np.arange(5000)
    safe = (number < 40) | (number % 100 == 0)
    cached = 9000.0 * (safe & (number < 40) & (number > 0) & hit_when_warm)
    sizes = dict.fromkeys(("input_tokens", "estimated_tokens", "billed_tokens"), 10_000.0)
    rows = make_rows(5000, model=safe.astype(int), repeated=0.9, cached_tokens=cached, **sizes)
    cost = forecast(rows, [Prices(1, 0), Prices(10, 0, cached=1)], 10_000, 0.9)
    assert cost[1] == pytest.approx(0.1 * (1 - share) + 0.01 * share, rel=0.02)
