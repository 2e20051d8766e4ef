from uuid import uuid4

import pytest

from routing.models import Outcome, ResponseText
from tests.support.making import edit, make_decisions, make_task

TOKENS = {"input_tokens": 1000, "output_tokens": 500}


@pytest.fixture
def decision(task, large):
    edit(task, pinned_model=large, audit_rate=0)
    return make_decisions(task, 1)[0]


def report(api, decision_id, **fields):
    return api.post(f"/api/v1/decisions/{decision_id}/outcome", json=fields)


def test_an_outcome_is_priced_by_the_model_that_answered_and_the_later_report_stands(api, decision):
    report(api, decision.id, **TOKENS)
    assert Outcome.objects.get().cost_usd == pytest.approx(0.009)
    report(api, decision.id, **TOKENS, model="small")
    shown = api.get(f"/api/v1/decisions/{decision.id}").json()
    assert (shown["model"], shown["outcome"]["model"]) == ("large", "small")
    assert shown["outcome"]["cost_usd"] == pytest.approx(0.00045)


def test_cached_tokens_are_billed_once_at_their_own_price(api, web, large, decision):
    edit(large, cached_input_usd_per_mtok=0.3)
    web.refresh()
    report(api, decision.id, **TOKENS, cached_tokens=800)
    assert Outcome.objects.get().cost_usd == pytest.approx((200 * 3 + 800 * 0.3 + 500 * 12) / 1e6)


def test_a_response_is_kept_only_for_an_audit(api, web, task, decision):
    edit(task, audit_rate=1)
    [audited] = make_decisions(task, 1)
    items = [{"decision": str(each.id), **TOKENS, "response": "Four"} for each in (decision, audited)]
    api.post("/api/v1/outcomes/batch", json={"items": items})
    assert Outcome.objects.count() == 2
    assert list(ResponseText.objects.values_list("pk", "text")) == [(audited.id, "Four")]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"input_tokens": 5}, "output_tokens"),
        ({**TOKENS, "model": "gpt-9"}, "model"),
        ({**TOKENS, "cached_tokens": 1001}, "cached_tokens"),
        ({**TOKENS, "latency_ms": -1}, "latency_ms"),
        ({**TOKENS, "failed": "no"}, "failed"),
    ],
)
def test_a_bad_outcome_names_its_field(api, decision, fields, named):
    reply = report(api, decision.id, **fields)
    assert reply.status_code == 422
    assert named in reply.json()["error"]["message"]


def test_an_unknown_or_foreign_decision_is_not_found(api, web, small, decision):
    stranger = web.client(tasks=[make_task("other", [small])])
    for client, decision_id in ((api, uuid4()), (api, "nonsense"), (stranger, decision.id)):
        assert report(client, decision_id, **TOKENS).status_code == 404
        assert client.get(f"/api/v1/decisions/{decision_id}").status_code == 404
    assert not Outcome.objects.exists()
