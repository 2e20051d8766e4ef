from collections import Counter

import pytest

from routing.engine.policy import Policy
from routing.models import PromptText
from routing.process.config_cache import load_config_cache
from tests.support.making import edit, make_decisions, make_model, trust_every_model


def test_at_rollout_zero_the_safe_model_serves_and_the_routers_choice_is_logged(task, small, large):
    edit(task, rollout=0)
    trust_every_model(task)
    decisions = make_decisions(task, 300)
    assert {(each.model_id, each.routed, each.explored) for each in decisions} == {(large.pk, False, False)}
    assert small.pk in {each.proposed_model_id for each in decisions}


def test_the_router_decides_its_share_of_requests(task):
    edit(task, rollout=0.3)
    assert sum(each.routed for each in make_decisions(task, 2000)) / 2000 == pytest.approx(0.3, abs=0.04)


def test_a_conversation_keeps_its_side_and_a_wider_rollout_takes_none_back(task):
    def sides(rollout, seed):
        edit(task, rollout=rollout)
        return [make_decisions(task, 1, seed=seed, conversation=f"c{n}")[0].routed for n in range(40)]

    narrow, again, wide = sides(0.4, seed=1), sides(0.4, seed=2), sides(0.8, seed=3)
    assert narrow == again
    assert 0 < sum(narrow) < sum(wide)
    assert all(now for before, now in zip(narrow, wide, strict=True) if before)


def test_a_pin_takes_all_traffic_even_from_the_control_group(task, small):
    edit(task, pinned_model=small, rollout=0.5)
    assert {(each.model_id, each.reason) for each in make_decisions(task, 200)} == {(small.pk, "pinned")}


def test_the_dearest_model_left_stands_in_for_a_safe_model_that_is_off(task, large):
    medium = make_model("medium", 1.0)
    task.models.add(medium)
    edit(task, rollout=0)
    edit(large, enabled=False)
    assert {each.model_id for each in make_decisions(task, 20)} == {medium.pk}


def test_the_logged_probability_is_how_often_the_model_is_chosen(task):
    decisions = make_decisions(task, 3000)
    # Weighted by one over its probability, each model that can be chosen stands for every request.
    weighted = Counter()
    for each in decisions:
        weighted[each.model_id] += 1 / each.probability / len(decisions)
    assert max(weighted.values()) == pytest.approx(1, abs=0.25)


def test_a_learner_that_raises_serves_the_safe_model(task, large, monkeypatch):
    config, choose = load_config_cache(), Policy.choose

    def broken(policy, *arguments, **options):
        if policy is config.live["support"].policy:
            raise FloatingPointError
        return choose(policy, *arguments, **options)

    monkeypatch.setattr(Policy, "choose", broken)
    monkeypatch.setattr("tests.support.making.load_config_cache", lambda: config)
    assert {(each.model_id, each.reason) for each in make_decisions(task, 50)} == {(large.pk, "learner_fault")}


@pytest.mark.parametrize("policy", ["audited", "all", "none"])
def test_text_is_stored_by_the_tasks_policy(task, policy):
    edit(task, store_text=policy)
    decisions = make_decisions(task, 200)
    audited = {each.id for each in decisions if each.audit}
    expected = {"audited": audited, "all": {each.id for each in decisions}, "none": set()}
    assert audited
    assert set(PromptText.objects.values_list("pk", flat=True)) == expected[policy]
