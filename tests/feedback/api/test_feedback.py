from uuid import uuid4

import pytest

from feedback.models import Feedback, Settlement
from feedback.settling.settle import settle
from tests.support.making import edit, make_decisions, make_task


def say(api, signal, **fields):
    return api.post("/api/v1/feedback", json={"signal": signal, **fields})


def counted(decision):
    settle()
    return Settlement.objects.values_list("rating", "reviewer", "judge").get(pk=decision.id)


@pytest.fixture
def audited(task, large):
    edit(task, pinned_model=large, audit_rate=1)
    return make_decisions(task, 1, reference="m1")[0]


@pytest.mark.parametrize("signal", ["thumbs_down", "regenerate", "ticket"])
def test_these_are_complaints(api, audited, signal):
    assert say(api, signal, decision=str(audited.id)).status_code == 202
    assert counted(audited) == (False, None, None)


def test_each_source_keeps_its_own_latest_word(api, audited):
    words = [
        {"signal": "audit", "satisfied": True},
        {"signal": "audit", "satisfied": False, "source": "judge"},
        {"signal": "thumbs_up"},
        {"signal": "thumbs_down"},
    ]
    api.post("/api/v1/feedback/batch", json={"items": [{"reference": "m1", **word} for word in words]})
    assert counted(audited) == (False, True, False)
    say(api, "withdrawn", reference="m1")
    say(api, "withdrawn", reference="m1", source="judge")
    assert counted(audited) == (None, True, None)
    shown = api.get(f"/api/v1/decisions/{audited.id}").json()["feedback"]
    assert [word["latest"] for word in shown] == [True, False, False, False, True, True]
    assert {word["key"] for word in shown} == {"tests"}


def test_feedback_may_come_before_its_decision(api, task):
    assert say(api, "thumbs_down", reference="early").status_code == 202
    assert say(api, "thumbs_down", decision=str(uuid4())).status_code == 202
    settle()
    assert counted(make_decisions(task, 1, reference="early")[0]) == (False, None, None)


def test_a_repeated_reference_means_the_answer_that_the_user_had_seen(api, task):
    first, second = (make_decisions(task, 1, reference="m1")[0] for _ in range(2))
    say(api, "thumbs_down", reference="m1")
    [third] = make_decisions(task, 1, reference="m1")
    assert [counted(each)[0] for each in (first, second, third)] == [None, False, None]


def test_a_verdict_on_a_decision_that_was_not_drawn_is_no_audit(api, task):
    undrawn = next(each for each in make_decisions(task, 20) if not each.audit)
    say(api, "audit", decision=str(undrawn.id), satisfied=True)
    assert counted(undrawn) == (None, None, None)


def test_a_key_speaks_only_within_its_scopes_and_tasks(api, web, small, audited):
    stranger = web.client(tasks=[make_task("other", [small])])
    assert say(web.client(scopes=["feedback"]), "audit", reference="m1", satisfied=True).status_code == 403
    assert say(web.client(scopes=["audit"]), "thumbs_up", reference="m1").status_code == 403
    assert say(stranger, "thumbs_down", decision=str(audited.id)).status_code == 404
    say(stranger, "thumbs_down", reference="m1")
    assert counted(audited) == (None, None, None)


@pytest.mark.parametrize(
    ("word", "named"),
    [
        ({"signal": "thumbs_up"}, "reference"),
        ({"signal": "like", "reference": "m1"}, "signal"),
        ({"signal": "audit", "reference": "m1"}, "satisfied"),
        ({"signal": "audit", "reference": "m1", "satisfied": "false"}, "satisfied"),
        ({"signal": "thumbs_up", "reference": "m1", "satisfied": False}, "satisfied"),
        ({"signal": "thumbs_up", "reference": "m1", "source": "judge"}, "source"),
        ("thumbs_up", "body"),
    ],
)
def test_a_bad_word_names_its_field_and_costs_its_batch_nothing(api, word, named):
    good = {"signal": "thumbs_up", "reference": "m1"}
    items = api.post("/api/v1/feedback/batch", json={"items": [word, good]}).json()["items"]
    assert named in items[0]["error"]["message"]
    assert str(Feedback.objects.get().id) == items[1]["id"]
