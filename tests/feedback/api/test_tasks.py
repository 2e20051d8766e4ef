import pytest

from feedback.settling.settle import settle
from tests.support.admin import submit
from tests.support.console import text_of
from tests.support.making import edit, make_decisions, rate, review


def status_of(api):
    settle()
    return api.get("/api/v1/tasks/support").json()


def test_a_task_claims_nothing_from_thumbs_alone(api, task):
    rate(make_decisions(task, 200), "thumbs_up")
    shown = status_of(api)
    assert (shown["status"], shown["requests"], shown["feedback_rate"]) == ("unverified", 200, 1)
    assert shown["satisfaction"] == {"estimate": None, "low": None, "high": None}


def test_thumbs_that_are_declared_random_count_as_audits(api, task):
    edit(task, ratings_are_random=True)
    decisions = make_decisions(task, 400)
    rate(decisions[:90], "thumbs_up")
    rate(decisions[90:100], "thumbs_down")
    shown = status_of(api)
    assert (shown["status"], shown["evidence"]) == ("holding", "declared_random")
    assert shown["satisfaction"]["low"] < 0.9 < shown["satisfaction"]["high"]


def test_a_raised_target_creates_no_backlog_for_past_requests(api, web, task):
    edit(task, audit_rate=1, target=0.7)
    decisions = make_decisions(task, 200)
    review(decisions[:160], True)
    review(decisions[160:], False)
    edit(task, target=0.95)
    web.refresh()
    shown = status_of(api)
    assert (shown["target"], shown["backlog"], shown["status"]) == (0.95, 0, "holding")


def test_failed_calls_count_against_availability_alone(api, task):
    edit(task, audit_rate=1)
    review(make_decisions(task, 100), True)
    before = status_of(api)
    failed = make_decisions(task, 100)
    api.post("/api/v1/outcomes/batch", json={"items": [{"decision": str(each.id), "failed": True} for each in failed]})
    rate(failed, "thumbs_down")
    review(failed, False)
    after = status_of(api)
    assert (after["availability"], after["backlog"], after["complaints"]) == (0.5, 0, 0)
    assert after["satisfaction"] == pytest.approx(before["satisfaction"])


def test_the_control_group_is_shown_beside_the_sla(api, task):
    edit(task, audit_rate=1, rollout=0.5)
    decisions = make_decisions(task, 300)
    review([each for each in decisions if each.routed], True)
    review([each for each in decisions if not each.routed], False)
    shown = status_of(api)
    assert shown["satisfaction"]["estimate"] > 0.9
    assert shown["control"]["satisfaction"]["estimate"] < 0.1


def edit_in_admin(client, web, task, **values):
    assert submit(client, f"/admin/routing/task/{task.pk}/change/", **values) == {}
    web.refresh()


def test_past_verdicts_outlast_a_new_rubric_unless_the_form_is_told_to_start_afresh(
    api, web, task, large, admin_client
):
    edit(large, base_url="http://127.0.0.1:1/v1")
    edit(task, audit_rate=1, judge_model=large, judge_rubric="Be stirct.")
    review(make_decisions(task, 100), False, source="judge")
    edit_in_admin(admin_client, web, task, judge_rubric="Be strict.")
    assert status_of(api)["status"] == "breached"
    edit_in_admin(admin_client, web, task, judge_afresh=True)
    assert status_of(api)["status"] == "unverified"
    assert "record was started afresh, so its earlier verdicts" in text_of(admin_client.get("/tasks/support/"))


def test_a_new_judge_keeps_past_verdicts_and_is_not_vouched_for_by_the_old_ones_record(api, web, task, small, large):
    edit(task, audit_rate=1, judge_model=large)
    first = make_decisions(task, 100)
    review(first, True, source="judge")
    review(first[:40], True)
    edit(task, judge_model=small)
    web.refresh()
    assert (status_of(api)["evidence"], status_of(api)["proven"]) == ("corrected_judge", True)
    review(make_decisions(task, 100), True, source="judge")
    shown = status_of(api)
    assert (shown["audits"], shown["evidence"], shown["proven"]) == (200, "judge", False)
