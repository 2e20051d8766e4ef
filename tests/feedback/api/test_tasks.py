import pytest

from feedback.settling.settle import settle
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


def test_a_new_rubric_starts_the_judges_record_afresh(api, web, task, large):
    edit(task, audit_rate=1, judge_model=large)
    review(make_decisions(task, 100), True, source="judge")
    web.refresh()
    assert status_of(api)["evidence"] == "judge"
    edit(task, judge_rubric="Be strict.")
    web.refresh()
    assert status_of(api)["status"] == "unverified"
