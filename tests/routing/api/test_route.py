import json

import httpx
import pytest

from feedback.learning.job import learn
from feedback.settling.settle import settle
from routing import clock
from routing.api.schemas import MAX_BATCH_ITEMS
from routing.http.bodies import MAX_BODY_BYTES
from routing.log.database_threads import StoreUnavailable
from routing.models import Decision, Predictor, PromptText, Snapshot
from tests.support.making import edit, make_task
from tests.support.waiting import eventually


def route(api, **fields):
    return api.post("/api/v1/route", json={"task": "support", "prompt": "What is 2 + 2?", **fields})


def route_many(api, count, **fields):
    items = [{"task": "support", "prompt": f"Question {n}", **fields} for n in range(count)]
    return api.post("/api/v1/route/batch", json={"items": items}).json()["items"]


def test_the_decision_is_committed_before_the_reply(api):
    reply = route(api, reference="m1", user=42).json()
    decision = Decision.objects.get(pk=reply["id"])
    assert {reply["model"], *reply["fallbacks"]} == {"small", "large"}
    assert (decision.model.name, decision.reference, decision.user) == (reply["model"], "m1", "42")
    assert decision.key == api.key
    assert decision.candidates[0].predicted == pytest.approx(reply["predicted_satisfaction"])
    assert len(decision.candidates) == 2
    assert 0 < decision.probability <= 1


def test_a_conversation_is_measured_whole(api):
    messages = [{"role": "user", "content": "word " * 1000}, {"role": "user", "content": "And then?"}]
    reply = route(api, prompt=None, messages=messages).json()
    assert Decision.objects.get(pk=reply["id"]).input_tokens > 1000


def test_a_prompt_of_a_million_tokens_is_routed(api, web, small):
    edit(small, context_tokens=128_000)
    web.refresh()
    reply = route(api, prompt="lorem ipsum dolor 世界 " * 200_000).json()
    assert (reply["model"], reply["fallbacks"]) == ("large", [])


def test_a_prompt_that_fits_no_model_is_refused(api, web, small, large):
    edit(small, context_tokens=10)
    edit(large, context_tokens=20)
    web.refresh()
    assert route(api, input_tokens=21).json()["error"]["code"] == "context_length_exceeded"


def test_an_allow_list_binds_exploration_and_fallbacks(api):
    assert {(each["model"], *each["fallbacks"]) for each in route_many(api, 300, allow=["large"])} == {("large",)}


def test_an_edit_reaches_routing_without_a_restart(api, small):
    route(api)
    edit(small, enabled=False)
    eventually(lambda: route(api).json()["fallbacks"] == [])
    assert route(api).json()["model"] == "large"


def test_a_task_without_models_says_so(api, web, small, large):
    edit(small, enabled=False)
    edit(large, retired=True)
    web.refresh()
    assert route(api).json()["error"]["code"] == "empty_pool"


def test_a_retired_task_takes_no_requests_and_keeps_its_decisions(api, web, task):
    decision = route(api).json()["id"]
    edit(task, retired=True)
    web.refresh()
    assert route(api).status_code == 410
    assert api.get(f"/api/v1/decisions/{decision}").status_code == 200


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"task": None}, "task"),
        ({"task": "other"}, "task"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": None}, "prompt"),
        ({"prompt": 7}, "prompt"),
        ({"prompt": "\ud800"}, "prompt"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "messages"),
        ({"prompt": None, "messages": ["Hi"]}, "messages"),
        ({"prompt": None, "messages": [{"role": "user"}]}, "messages"),
        ({"input_tokens": -1}, "input_tokens"),
        ({"input_tokens": 10**30}, "input_tokens"),
        ({"input_tokens": float("nan")}, "input_tokens"),
        ({"input_tokens": True}, "input_tokens"),
        ({"reference": "a\0b"}, "reference"),
        ({"user": "x" * 257}, "user"),
        ({"allow": []}, "allow"),
        ({"allow": ["gpt-9"]}, "allow"),
        ({"promt": "Hi"}, "promt"),
    ],
)
def test_bad_input_names_its_field_and_costs_its_batch_nothing(api, fields, named):
    good = {"task": "support", "prompt": "Hi"}
    alone = api.post("/api/v1/route", content=json.dumps(good | fields))
    batch = api.post("/api/v1/route/batch", content=json.dumps({"items": [good, good | fields, good]})).json()["items"]
    assert alone.is_client_error
    assert named in alone.json()["error"]["message"]
    assert batch[1] == alone.json()
    assert {str(pk) for pk in Decision.objects.values_list("pk", flat=True)} == {batch[0]["id"], batch[2]["id"]}


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 10_000])
def test_a_body_that_is_no_json_object_is_refused(api, body):
    reply = api.post("/api/v1/route", content=body)
    assert reply.status_code in (400, 422)
    assert "body" in reply.json()["error"]["message"]


def test_limits_are_stated_when_they_are_passed(api):
    too_many = api.post("/api/v1/route/batch", json={"items": [{}] * (MAX_BATCH_ITEMS + 1)})
    too_large = api.post("/api/v1/route", content=b" " * (MAX_BODY_BYTES + 1))
    assert str(MAX_BATCH_ITEMS) in too_many.json()["error"]["message"]
    assert (too_large.status_code, "64 MiB" in too_large.text) == (413, True)


def test_text_that_postgres_cannot_hold_is_still_routed_and_stored(api, web, task):
    edit(task, store_text="all")
    web.refresh()
    body = {"task": "support", "messages": [{"role": "user", "content": "a\0b\ud800"}]}
    assert api.post("/api/v1/route", content=json.dumps(body)).status_code == 200
    assert PromptText.objects.get().transcript == "a\ufffdb?"


def test_keys_are_needed_and_can_be_limited_and_revoked(api, web, small):
    other = make_task("other", [small])
    assert httpx.post(f"{web.url}/api/v1/route", json={}).status_code == 401
    assert route(web.client(scopes=["read"])).status_code == 403
    assert route(web.client(tasks=[other])).status_code == 403
    assert route(web.client(tasks=[other]), task="other").status_code == 200
    edit(api.key, revoked_at=clock.now())
    eventually(lambda: route(api).status_code == 401)


@pytest.mark.parametrize("damage", ["arrays", "steering"])
def test_a_corrupt_snapshot_serves_the_safe_model_until_it_is_rebuilt(transactional_db, task, request, damage):
    learn()
    if damage == "arrays":
        Predictor.objects.update(arrays=b"not an archive")
    else:
        Snapshot.objects.update(steering={"price": "NaN"})
    api = request.getfixturevalue("api")
    web = request.getfixturevalue("web")
    assert {each["model"] for each in route_many(api, 50)} == {"large"}
    assert set(Decision.objects.values_list("reason", flat=True)) == {"learner_fault"}

    settle()
    learn()
    web.refresh()
    assert Decision.objects.get(pk=route(api).json()["id"]).reason != "learner_fault"


def test_the_description_is_public_and_served_by_the_product(web):
    assert "/api/v1/route/batch" in httpx.get(f"{web.url}/api/v1/openapi.json").json()["paths"]
    page = httpx.get(f"{web.url}/api/v1/docs")
    assert page.status_code == 200
    assert "https://" not in page.text
    assert httpx.get(f"{web.url}/healthz").status_code == 200


def test_serving_unlogged_leaves_the_record_that_may_still_land_unchanged(api, web, monkeypatch):
    handed_over = []

    async def refuse(records):
        handed_over.extend(records)
        raise StoreUnavailable

    monkeypatch.setattr(web.runtime.writer, "commit", refuse)
    assert {each["model"] for each in route_many(api, 20)} == {"large"}
    assert {each.reason for each in handed_over if isinstance(each, Decision)} <= {"best_value", "unproven"}


@pytest.mark.parametrize(
    ("ability", "fields"),
    [
        ("supports_tools", {"prompt": "Hi", "tools": [{"type": "function", "function": {"name": "weather"}}]}),
        ("supports_tools", {"messages": [{"role": "user", "content": "Hi"}, {"role": "tool", "content": "Sunny"}]}),
        ("supports_images", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}),
        ("supports_structured_output", {"prompt": "Hi", "response_format": {"type": "json_object"}}),
    ],
)
def test_a_model_that_lacks_what_the_request_uses_is_passed_over(api, web, small, large, ability, fields):
    edit(small, **{ability: False})
    web.refresh()
    decision = api.post("/api/v1/route", json={"task": "support", **fields}).json()
    assert (decision["model"], decision["fallbacks"]) == ("large", [])
    edit(large, **{ability: False})
    web.refresh()
    assert (
        api.post("/api/v1/route", json={"task": "support", **fields}).json()["error"]["code"] == "unsupported_request"
    )
