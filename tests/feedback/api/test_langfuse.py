from uuid import UUID, uuid4

import pytest
from langfuse import Langfuse

from feedback.api.langfuse import Score, _signal_of
from feedback.models import Feedback, Settlement
from feedback.settling.settle import settle
from routing.http.errors import Refusal
from tests.support.chat import Chat
from tests.support.making import edit, make_task


@pytest.fixture
def sdk(api, web):
    client = Langfuse(public_key=f"pk-{uuid4()}", secret_key=api.secret, base_url=web.url)
    yield client
    client.shutdown()


def route(api, **fields):
    return api.post("/api/v1/route", json={"task": "support", "prompt": "Hi", **fields}).json()["id"]


def score(api, trace, value=1, **fields):
    return api.post("/api/public/scores", json={"traceId": trace, "name": "user-feedback", "value": value, **fields})


def rating(decision):
    settle(), settle()
    return Settlement.objects.get(pk=decision).rating


def test_the_sdk_scores_changes_and_withdraws(api, sdk):
    decision = route(api)
    assert sdk.auth_check()
    for value in (1, 0):
        sdk.create_score(score_id="s1", trace_id=UUID(decision).hex, name="thumbs", value=value, data_type="BOOLEAN")
        sdk.flush()
        assert rating(decision) is bool(value)
    sdk.api.scores.delete("s1")
    assert rating(decision) is None


def test_a_score_finds_a_completion_by_its_trace(api, web, sdk, provider, small, caplog):
    edit(small, base_url=provider.url)
    web.refresh()
    chat, trace = Chat(web.url, api.secret), sdk.create_trace_id()
    with sdk.start_as_current_observation(name="answer") as span:
        by_reference = chat(reference=span.trace_id).id
        span.score_trace(name="user-feedback", value="thumbs_down", data_type="CATEGORICAL")
    by_seed = chat(headers={"X-Slar-Trace-Seed": "message-7"}).id
    by_header = chat(headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}).id
    for trace_id in (sdk.create_trace_id(seed="message-7"), trace):
        sdk.create_score(trace_id=trace_id, name="user_feedback", value=1)
    sdk.flush()
    assert [rating(each) for each in (by_reference, by_seed, by_header)] == [False, True, True]
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_score_may_come_before_its_request(api):
    assert score(api, "m1", 0).json()["id"]
    settle()
    assert rating(route(api, reference="m1")) is False


def test_deleting_an_old_score_leaves_a_newer_word(api):
    decision = route(api)
    score(api, decision, 0, id="old"), score(api, decision, 1, id="new")
    assert all(api.delete(f"/api/public/scores/{name}").is_success for name in ("old", "unknown", "%00"))
    assert rating(decision) is True


def test_a_batch_keeps_its_thumbs_and_names_the_rest(api):
    thumb = {"traceId": "m1", "name": "user-feedback", "value": 1}
    reply = api.post("/api/public/scores", json=[thumb, thumb | {"name": "toxicity"}, {"name": "thumbs"}, 7])
    assert (reply.status_code, reply.json()["accepted"], reply.json()["rejected"]) == (207, 1, 3)
    events = [{"id": "1", "type": "trace-create"}, {"id": "2", "type": "score-create", "body": thumb}]
    reply = api.post("/api/public/ingestion", json={"batch": [*events, {"id": "3", "type": "score-create"}]}).json()
    assert [[each["id"] for each in reply[part]] for part in ("successes", "errors")] == [["1", "2"], ["3"]]
    assert Feedback.objects.count() == 2


def test_a_key_scores_only_within_its_scope_and_tasks(api, web, small):
    decision, stranger = route(api), web.client(tasks=[make_task("billing", [small])])
    score(api, decision, id="s1")
    assert score(web.client(scopes=["route"]), decision).status_code == 403
    assert score(stranger, decision, 0).status_code == 404
    stranger.delete("/api/public/scores/s1")
    assert rating(decision) is True


@pytest.mark.parametrize(
    ("name", "value", "signal"),
    [
        ("user-feedback", 1, "thumbs_up"),
        ("Thumbs_Up_Down", -1, "thumbs_down"),
        ("user_rating", "Thumbs-Up", "thumbs_up"),
        ("liked", "False", "thumbs_down"),
        ("user_rating", 1, None),
        ("feedback_stars", 1, None),
        ("thumbs_down", 1, None),
        ("hallucination", 1, None),
        ("user-feedback", 0.7, None),
    ],
)
def test_only_a_users_thumb_is_taken_for_one(name, value, signal):
    given = Score(traceId="t", name=name, value=value)
    if signal:
        assert _signal_of(given) == signal
    else:
        with pytest.raises(Refusal, match="thumb"):
            _signal_of(given)
