"""Retention, erasure, exclusions and rebuilding: whatever changes the log after the fact."""

import pytest

from feedback import tasks
from feedback.intake.record import new_feedback
from feedback.learning.job import learn
from feedback.models import Exclusion, Feedback, Rollup, Settlement, Signal
from feedback.rollups.read import totals_of
from feedback.settling.settle import settle
from feedback.upkeep import rebuild as rebuilding
from feedback.upkeep.exclusions import apply_exclusions
from feedback.upkeep.rebuild import rebuild
from feedback.upkeep.retention import delete_expired
from routing import clock
from routing.log.records import write_records
from routing.models import ApiKey, Decision, Predictor, PromptText, ResponseText, Snapshot
from tests.support.admin import submit
from tests.support.making import edit, later, make_decisions, make_task, rate, review
from tests.support.traffic import Traffic, requests_of


def totals(task):
    settle()
    return totals_of([task], later(days=-800))[task.pk]


def test_text_expires_after_thirty_days_and_its_decision_stays(task):
    edit(task, store_text="all")
    make_decisions(task, 3, at=later(days=-31))
    [young] = make_decisions(task, 1, at=later(days=-29))
    delete_expired()
    assert (PromptText.objects.get().pk, Decision.objects.count()) == (young.id, 4)


def test_old_decisions_go_and_their_rollups_stay_even_through_a_rebuild(task, settings):
    rate(make_decisions(task, 30, at=later(days=-100)), "thumbs_down")
    make_decisions(task, 5)
    before = totals(task).usage.total().values
    settings.DECISION_DAYS = 90
    delete_expired()
    rebuild(task)
    assert (Decision.objects.count(), Settlement.objects.count(), Feedback.objects.count()) == (5, 5, 0)
    assert totals(task).usage.total().values == pytest.approx(before)


def test_a_rebuild_mends_damaged_rollups(task):
    edit(task, audit_rate=1)
    review(make_decisions(task, 40, at=later(days=-2)), False)
    review(make_decisions(task, 40), True)
    before = totals(task).assess()
    Rollup.objects.filter(start__lt=later(days=-1).timestamp()).delete()
    assert totals(task).assess().answers == 40
    rebuild(task)
    after = totals(task).assess()
    assert (after.answers, after.backlog) == (80, pytest.approx(before.backlog))


def test_another_task_settles_in_the_middle_of_a_rebuild(task, small, monkeypatch):
    other, deltas_of, seen = make_task("other", [small]), rebuilding.deltas_of, []
    make_decisions(task, 5)
    settle()

    def meanwhile(*arguments):
        make_decisions(other, 1)
        tasks.settle(other.pk)
        seen.append(Settlement.objects.filter(task=other).count())
        return deltas_of(*arguments)

    monkeypatch.setattr(rebuilding, "deltas_of", meanwhile)
    rebuild(task)
    assert (seen, totals(task).usage.sum("requests")) == ([1], 5)


@pytest.mark.parametrize("subject", ["user", "conversation", "decision"])
def test_erasure_removes_text_and_word_counts_for_good(api, web, task, small, subject):
    edit(task, store_text="all")
    web.refresh()
    [theirs], [other] = make_decisions(task, 1, user="u", conversation="c"), make_decisions(task, 1, user="v")
    body = {subject: {"user": "u", "conversation": "c", "decision": str(theirs.id)}[subject]}
    stranger = web.client(tasks=[make_task("other", [small])])
    assert stranger.post("/api/v1/erasures", json=body).json() == {"erased": 0}
    assert api.post("/api/v1/erasures", json=body).json() == {"erased": 1}
    api.post(f"/api/v1/decisions/{theirs.id}/outcome", json={"input_tokens": 1, "output_tokens": 1, "response": "Hi"})
    assert (PromptText.objects.get().pk, ResponseText.objects.count()) == (other.id, 0)
    assert Decision.objects.get(pk=theirs.id).word_counts == b""
    assert totals(task).usage.sum("requests") == 2
    learn()


@pytest.mark.parametrize("by", ["user", "key", "period"])
def test_an_exclusion_takes_decisions_out_of_the_sla_until_it_is_lifted(task, by):
    edit(task, audit_rate=1)
    key, _ = ApiKey.issue("load test")
    review(make_decisions(task, 60), True)
    review(make_decisions(task, 60, at=later(hours=-2), user="bot", key_id=key.pk), False)
    assert totals(task).assess().backlog > 0
    learn()
    match = {"user": {"user": "bot"}, "key": {"key": key}, "period": {"start": later(hours=-3), "end": later(hours=-1)}}
    exclusion = Exclusion.objects.create(reason="A load test", **match[by])
    for step in (apply_exclusions, settle, apply_exclusions, learn):
        step()
    now = totals(task)
    assert (now.assess().backlog, now.usage.sum("excluded"), now.usage.sum("requests")) == (0, 60, 120)
    assert Predictor.objects.latest("version").labels <= 60
    edit(exclusion, lifted=True)
    apply_exclusions()
    assert totals(task).assess().backlog > 0


def test_excluding_a_key_sets_its_feedback_aside(task):
    key, _ = ApiKey.issue("leaked")
    decisions = make_decisions(task, 10)
    rate(decisions[:2], "thumbs_up")
    write_records([new_feedback(Signal.TICKET, at=clock.now(), decision=each, key=key) for each in decisions])
    assert totals(task).usage.sum("complaints") == 10
    Exclusion.objects.create(reason="Leaked", key=key)
    apply_exclusions()
    usage = totals(task).usage
    assert [usage.sum(column) for column in ("complaints", "praise", "answered", "excluded")] == [0, 2, 10, 10]


def test_the_admin_refuses_an_exclusion_of_everything(admin_client, task):
    assert "Name a user" in str(submit(admin_client, "/admin/feedback/exclusion/add/", reason="All", task=task.pk))
    assert submit(admin_client, "/admin/feedback/exclusion/add/", reason="A bot", user="bot") == {}
    assert Exclusion.history.get().history_user.username == "admin"


def test_an_exclusion_leaves_other_tasks_alone_and_a_known_degradation_known(task, small, large):
    other, quality = make_task("other", [small, large]), {"small": 0.9, "large": 0.95}
    edit(task, feedback_wait_s=0, audit_rate=0.2)
    traffic, requests = Traffic(), requests_of("support", quality)
    make_decisions(other, 10)
    make_decisions(task, 3, user="tester")

    def steering():
        return Snapshot.objects.get(task=task).steering

    for step in range(20):
        quality["small"] = 0.9 if step < 6 else 0.3
        traffic.send(requests, 200)
        traffic.review()
        traffic.wait()
        if steering()["divergences"]:
            break
    known, untouched = steering(), Snapshot.objects.get(task=other).predictor_id
    assert known["divergences"]
    exclusion = Exclusion(user="tester")
    for change, retrains in (({"reason": "A tset"}, True), ({"reason": "A test"}, False), ({"lifted": True}, True)):
        before = Snapshot.objects.get(task=task).predictor_id
        edit(exclusion, **change)
        for job in (apply_exclusions, settle, apply_exclusions, learn):
            job()
        assert (Snapshot.objects.get(task=task).predictor_id != before) == retrains
        assert steering()["watch"]["changed_at"] == known["watch"]["changed_at"]
        assert len(steering()["divergences"]) == 1
    assert Snapshot.objects.get(task=other).predictor_id == untouched
