from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.engine.inputs import Requests
from routing.engine.learner import Learner
from routing.engine.policy import Policy
from routing.engine.state import State, Steering
from routing.engine.words import stack_words
from tests.support.synthetic import make_terms

EVEN = 0.009  # The price at which the two untried models are about equally good value.


def choose(policy, count, models=2, **options):
    options = {"allowed": np.ones((count, models), bool), "rng": np.random.default_rng(0)} | options
    return policy.choose(Requests(stack_words([b""] * count), np.full(count, 100.0), np.zeros(count)), **options)


def policy_at(price, status="holding"):
    terms = make_terms()
    return Policy(terms, State(Learner.untrained(terms), Steering(status=status, price=price)))


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    prices=st.lists(st.sampled_from([0, 1e-4, 1, 1, 1e9]), min_size=1, max_size=6),
    target=st.floats(0.01, 1),
    served=st.sampled_from([0, 10**6]),
    seed=st.integers(0, 99),
)
def test_any_pool_gives_an_allowed_model_and_finite_figures(prices, target, served, seed):
    rng, each = np.random.default_rng(seed), np.arange(30)
    allowed = rng.random((30, len(prices))) < 0.4
    allowed[each, rng.integers(len(prices), size=30)] = True
    choices = choose(Policy(make_terms(prices, target), None), 30, allowed=allowed, served_since=served, rng=rng)
    assert allowed[each, choices.model].all()
    assert ((choices.probability > 0) & (choices.probability <= 1)).all()
    assert np.isfinite([choices.predicted, choices.cost, choices.score]).all()


def test_a_higher_price_buys_the_better_model():
    shares = [choose(policy_at(price), 2_000).model.mean() for price in (1e-4, EVEN, 10)]
    assert shares[0] < 0.02 < shares[1] < shares[2]


def test_the_logged_probability_is_how_often_the_model_is_chosen():
    choices = choose(policy_at(EVEN), 20_000)
    for model in (0, 1):
        chosen = choices.model == model
        assert choices.probability[chosen] == pytest.approx(chosen.mean(), abs=0.015)


def test_a_request_can_forbid_exploration():
    choices = choose(policy_at(EVEN), 500, explore=np.zeros(500, bool))
    assert set(choices.reason) == {"best_value"}
    assert (choices.model == choices.score.argmin(axis=1)).all()
    assert (choices.probability == 1).all()


def test_a_surcharge_moves_the_choice_but_not_the_cost():
    plain, charged = (choose(policy_at(1e-4), 200, surcharge=np.tile([usd, 0], (200, 1))) for usd in (0, 1))
    assert plain.model.mean() < 0.05 < 0.95 < charged.model.mean()
    assert (plain.cost == charged.cost).all()


def test_a_task_that_has_learnt_nothing_stays_on_its_safe_model():
    assert choose(Policy(make_terms(), None), 4_500).model.all()


def test_a_task_without_an_estimate_returns_to_its_safe_model_even_if_learning_has_stalled():
    choices = choose(policy_at(1e-4, "unverified"), 4_500)
    assert "unverified" not in choices.reason[:500]
    assert 0.94 < np.mean((choices.reason[500:] == "unverified") & (choices.model[500:] == 1)) < 1


@pytest.mark.parametrize(("allowance", "share"), [({}, 0), ({"m0": 0.25}, 0.25), ({"m0": 1}, 1)])
def test_a_model_gets_no_more_than_it_has_earned(allowance, share):
    terms = make_terms()
    state = State(Learner.untrained(terms), Steering(status="holding", price=1e-4, allowance=allowance))
    choices = choose(Policy(terms, state), 4_000)
    assert np.mean(choices.model == 0) == pytest.approx(share, abs=0.02)
    assert share == 1 or set(choices.reason[choices.model == 1]) == {"unproven"}


def test_an_unverified_task_takes_the_best_allowed_model_when_the_safe_one_is_not():
    allowed = np.tile([True, True, False], (200, 1))
    choices = choose(Policy(make_terms((0.1, 1, 10)), None), 200, allowed=allowed, served_since=500)
    assert set(choices.model[~choices.explored]) == {1}


def test_terms_may_name_models_that_the_state_has_not_met():
    old, new = make_terms((1, 2)), make_terms((1, 2, 3))
    state = State(Learner.untrained(old), Steering(status="holding"))
    known = choose(Policy(old, state), 1).predicted[0]
    predicted = choose(Policy(replace(new, pool=new.pool[::-1]), state), 1, models=3).predicted[0]
    assert predicted[:0:-1] == pytest.approx(known)
    assert known[0] < predicted[0] < known[1]


def test_urgent_audits_run_out_even_if_learning_has_stalled():
    chances = Policy(make_terms(), None).audit_probability(np.arange(100_000))
    assert (chances[0], chances[200:].max()) == (0.5, 0.05)
    assert not Policy(make_terms(audit_rate=0), None).audit_probability(np.arange(100)).any()
