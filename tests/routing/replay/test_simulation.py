from dataclasses import replace

import numpy as np
import pytest

from routing.config.input_files import InputError
from routing.engine.assessment import assess
from routing.replay.references import references
from routing.replay.scenario import Change, Judge, Scenario, read_scenario
from routing.replay.simulation import POLICIES, Product, simulate
from routing.replay.world import FEEDBACK, parse_feedback
from tests.support.synthetic import by_model, make_workload

WORKLOAD = make_workload()
THREE = make_workload((0.65, 0.9, 0.92), (0.2, 2.0, 4.0))


def changed(workload=WORKLOAD, seed=0, **change):
    return simulate(workload, requests=6_000, seed=seed, scenario=Scenario(change=[Change(at=3_000, **change)]))


@pytest.mark.parametrize("policy", POLICIES)
def test_a_seed_gives_the_same_run_again(policy):
    first, again, other = (simulate(WORKLOAD, policy=policy, requests=750, seed=seed) for seed in (7, 7, 8))
    assert (first.model.tolist(), first.assessment) == (again.model.tolist(), again.assessment)
    assert first.row.tolist() != other.row.tolist()


@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_does_not_see_how_long_the_run_is(policy):
    short, long = (simulate(WORKLOAD, policy=policy, requests=requests) for requests in (800, 1_200))
    assert short.model.tolist() == long.model[:800].tolist()


def test_a_policy_does_not_see_the_answers_that_it_did_not_ask_for():
    run, trace = simulate(WORKLOAD), WORKLOAD.trace
    served = np.zeros(trace.scores.shape, bool)
    served[run.row, run.model] = True
    hidden = replace(trace, scores=trace.scores * served, tokens=trace.tokens * served)
    assert simulate(replace(WORKLOAD, trace=hidden)).model.tolist() == run.model.tolist()


def test_the_windows_sums_are_those_of_its_rows(monkeypatch):
    ledgers = []
    monkeypatch.setitem(
        POLICIES, "sla", lambda terms, ledger, rng: ledgers.append(ledger) or Product(terms, ledger, rng)
    )
    run = simulate(WORKLOAD, requests=3_000, scenario=Scenario(window_requests=1_550))
    recounted = assess(by_model(ledgers[0].latest(1_550, "all", word_format=None)))
    assert (run.assessment.answers, run.assessment.estimate) == (1_550, pytest.approx(recounted.estimate))


@pytest.mark.parametrize("feedback", FEEDBACK)
def test_the_target_holds_well_under_the_dear_models_cost(feedback):
    runs = [simulate(WORKLOAD, feedback=feedback, requests=6_000, seed=seed) for seed in range(3)]
    assert np.mean([run.satisfaction for run in runs]) >= 0.745
    assert np.mean([run.cost.mean() for run in runs]) < 1.35 * references(WORKLOAD).best_fixed_mix.cost


def test_ratings_at_face_value_mislead_the_published_rule():
    complaints, praise = (
        simulate(WORKLOAD, policy="slarouter", feedback=kind, requests=3_000) for kind in ("complaints", "praise")
    )
    assert praise.satisfaction < 0.72 < 0.82 < complaints.satisfaction


def test_the_published_rule_holds_in_its_own_setting():
    assert simulate(WORKLOAD, policy="slarouter", feedback="random", requests=5_000).satisfaction == pytest.approx(
        0.76, abs=0.03
    )


@pytest.mark.parametrize("feedback", ["complaints", "0,0"])
def test_without_audits_traffic_goes_to_the_safe_model(feedback):
    run = simulate(WORKLOAD, feedback=feedback, requests=2_000, scenario=Scenario(audits_answered=0))
    assert {(step.status, step.estimate) for step in run.timeline} == {("unverified", None)}
    assert run.model[500:].mean() > 0.94


def test_a_better_cheaper_model_takes_over_when_it_joins():
    run = changed(THREE, model="m2", joins=True, price_factor=0.04)
    assert 2 not in run.model[:3_000]
    assert np.mean(run.model[4_500:] == 2) > 0.9


def test_a_model_that_leaves_gets_no_more_traffic():
    run = changed(THREE, model="m1", leaves=True)
    assert 1 in run.model[:3_000] and 1 not in run.model[3_000:]
    assert run.score[4_000:].mean() > 0.73


def test_a_changed_upstream_is_validated_afresh():
    run = changed(THREE, model="m1", answers_like="m0")
    assert np.mean(run.model[4_500:] == 1) < 0.1
    assert run.score[4_000:].mean() > 0.73


def test_a_price_cut_moves_traffic_at_once():
    assert changed(model="m1", price_factor=0.05).model[3_000:3_200].mean() > 0.9


def test_a_raised_target_is_met_without_a_backlog_for_the_past():
    run = changed(target=0.85)
    assert run.timeline[30].backlog < 100
    assert run.score[3_000:].mean() > 0.83


def test_the_target_holds_when_only_hard_prompts_come():
    runs = [changed(seed=seed, topics=["hard"]) for seed in range(4)]
    assert all((run.row[3_000:] % 2 == 1).all() for run in runs)
    assert np.mean([run.score[3_000:] for run in runs]) > 0.74


def test_a_burst_is_routed_on_what_was_known_before_it():
    run = changed(pause=True, burst=2_000)
    assert [step.requests for step in run.timeline[29:31]] == [3_000, 5_000]
    assert run.score[3_000:5_000].mean() > 0.72


@pytest.mark.parametrize("prices", [(1.0,), (0.0,), (0.0, 2.0), (0.0, 0.0), (1.0, 1.0)])
def test_odd_pools_hold_the_target(prices):
    run = simulate(make_workload((0.65, 0.9)[-len(prices) :], prices), requests=3_000)
    assert run.satisfaction > 0.73


@pytest.mark.parametrize("target", [0.66, 0.85])
def test_identical_requests_are_shared_between_two_models(target):
    base = make_workload(target=target)
    trace = replace(base.trace, estimated_tokens=np.full(1_000, 100.0), scores=np.tile([0.6, 0.98], (1_000, 1)))
    run = simulate(replace(base, trace=trace, words=base.words[np.zeros(1_000, int)]), requests=6_000, audit_rate=0.3)
    assert target - 0.01 < run.satisfaction < target + 0.04
    assert 0.05 < run.model[-100:].mean() < 0.95


def test_a_lenient_judge_does_not_hide_a_shortfall():
    judge = Judge(passes_bad=0.5, reviewed=0.4)
    run = simulate(WORKLOAD, requests=6_000, audit_rate=0.15, scenario=Scenario(judge=judge))
    assert run.assessment.basis == "corrected_judge"
    assert run.assessment.estimate == pytest.approx(run.satisfaction, abs=0.045)
    assert run.satisfaction > 0.73


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[change]]\nat = 5", "changes nothing"),
        ("[[change]]\nat = 5\nlose_points = 20", 'did you mean "loses_points"'),
        ("[[change]]\nat = 5\njoins = true", "joins needs the name"),
        ("[[change]]\nat = -1\nleaves = true", "at: should be greater"),
        ("[[change]]\nat = 5\nmodel = 'm9'\nleaves = true", 'no model "m9"'),
        ("[[change]]\nat = 5\ntopics = ['harder']", 'did you mean "hard"'),
        ("[[change]]\nat = 5\nleaves = true\n[[change]]\nat = 6\nleaves = true", "no model is left"),
    ],
)
def test_a_bad_scenario_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "scenario.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        simulate(WORKLOAD, requests=10, scenario=read_scenario(tmp_path / "scenario.toml"))


@pytest.mark.parametrize("text", ["often", "0.1", "0.1,2", "nan,0"])
def test_bad_feedback_rates_are_refused(text):
    with pytest.raises(InputError, match=text):
        parse_feedback(text)
