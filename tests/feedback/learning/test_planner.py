import numpy as np
import pytest

from feedback.learning.job import learn
from feedback.learning.planner import plan_for
from feedback.settling.settle import settle
from routing.formatting import usd
from routing.models import Predictor, Task
from tests.support.admin import submit
from tests.support.console import text_of
from tests.support.making import edit, make_decisions, make_model, review
from tests.support.scored import imported


@pytest.fixture
def verified(task, small, large):
    """The small model satisfies half of its users and the large one 80%; a dearer third satisfies none."""
    task.models.add(make_model("dud", 4.0))
    edit(task, target=0.7, audit_rate=1.0, feedback_wait_s=0)
    rng = np.random.default_rng(0)
    for seed in range(8):
        decisions = make_decisions(task, 100, seed=seed)
        happy = [rng.random() < {small.pk: 0.5, large.pk: 0.8}.get(each.model_id, 0) for each in decisions]
        for verdict in (True, False):
            review([each for each, felt in zip(decisions, happy, strict=True) if felt == verdict], verdict)
        settle()
        learn()
    return task


def test_an_unverified_task_has_no_plan(task, admin_client):
    make_decisions(task, 50)
    settle()
    learn()
    assert plan_for(task) is None
    assert "once audits have verified" in admin_client.get(f"/admin/routing/task/{task.pk}/change/").text


def test_a_plan_spans_what_the_pool_can_do(verified):
    plan = plan_for(verified)
    costs = [point.cost for point in plan.points]
    assert plan.floor == pytest.approx(0.5, abs=0.12)
    assert plan.reachable_low < 0.8 < plan.reachable_high
    assert costs == sorted(costs)
    assert costs[-1] > 5 * costs[0]
    assert all(point.low <= point.cost <= point.high for point in plan.points)
    assert plan.today in plan.points
    assert sum(plan.today.shares) == pytest.approx(1)
    assert [model.name for model, prospect in plan.prospects if prospect.worth != "earns"] == ["dud"]


def test_todays_point_is_what_the_router_does_next(verified):
    plan = plan_for(verified)
    served = [each.model_id for seed in range(5) for each in make_decisions(verified, 100, seed=seed)]
    assert plan.today.shares == pytest.approx([served.count(model.pk) / 500 for model in plan.pool], abs=0.1)


def test_a_corrupt_snapshot_gives_no_plan(verified):
    Predictor.objects.update(arrays=b"corrupt")
    assert plan_for(verified) is None


def test_a_target_out_of_reach_is_saved_only_when_confirmed(verified, admin_client):
    url = f"/admin/routing/task/{verified.pk}/change/"
    assert "Reachable: from about" in admin_client.get(url).text
    assert "very likely out of reach" in submit(admin_client, url, target="97%")["target"][0]
    assert Task.objects.get().target == 0.7
    assert submit(admin_client, url, target="97%", save_unreachable=True) == {}
    assert submit(admin_client, url, rollout="50%") == {}
    assert Task.objects.values_list("target", "rollout").get() == (0.97, 0.5)


def test_the_target_is_checked_against_the_pool_that_is_being_saved(verified, admin_client, small, large):
    url, weak = f"/admin/routing/task/{verified.pk}/change/", {"models": [small.pk], "safe_model": small.pk}
    assert "out of reach" in submit(admin_client, url, **weak)["target"][0]
    assert submit(admin_client, url, **weak, target="40%") == {}
    assert submit(admin_client, url, models=[small.pk, large.pk], target="70%") == {}


def test_the_planner_forecasts_the_pinned_model_while_its_pin_is_in_force(verified, admin_client, large):
    edit(verified, pinned_model=large)
    plan, page = plan_for(verified), text_of(admin_client.get("/tasks/support/planner/"))
    assert plan.pinned == dict(plan.prospects)[large] and plan.cost_today == plan.pinned.cost > plan.today.cost
    assert f"Forecast cost, pinned {usd(1000 * plan.pinned.cost)}" in page
    edit(large, enabled=False)
    assert plan_for(verified).pinned is None


@pytest.fixture
def with_examples(task, small, large):
    imported(task, small, 120, 200)
    imported(task, large, 180, 200)
    return task


def test_examples_alone_give_a_plan(with_examples):
    learn()
    plan = plan_for(with_examples)
    assert plan.from_examples
    assert [each.low < truth < each.high for each, truth in zip(plan.models, (0.6, 0.9), strict=True)] == [True, True]
    assert plan.models[0].cost < plan.today.cost < plan.safe.cost


def test_a_largest_drop_is_planned_from_the_safe_model(with_examples):
    edit(with_examples, target=None, max_drop=0.05)
    learn()
    plan = plan_for(with_examples)
    assert plan.today.target == pytest.approx(plan.safe.satisfaction - 0.05)
    assert plan.today.target == pytest.approx(0.85, abs=0.04)
