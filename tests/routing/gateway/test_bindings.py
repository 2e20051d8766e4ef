import sqlite3
from contextlib import closing

import anthropic
import pytest

from routing.models import Binding, Reason
from tests.support.chat import outcome_of, user
from tests.support.protocols import ask, events_in, logged, served_by
from tests.support.provider import Provider, fails, says, tool_call
from tests.support.waiting import eventually

LARGE = {"X-Slar-Allow": "large"}
SIGNED = {
    "chat": [{"role": "assistant", "content": "So", "reasoning_details": [{"data": "sig-chat"}]}],
    "responses": [{"type": "reasoning", "encrypted_content": "sig-responses"}, {"role": "assistant", "content": "So"}],
    "messages": [{"role": "assistant", "content": [{"type": "thinking", "signature": "sig-messages"}]}],
}


@pytest.fixture
def forget(settings):
    """Leaves only the database, as another machine or a new container has it."""

    def forgetting(reply):
        logged(reply)
        with closing(sqlite3.connect(settings.DATA_DIR / "cache.sqlite3")) as cache, cache:
            cache.execute("DELETE FROM entries")
        return reply

    return forgetting


@pytest.fixture
def other(chat, fluent, provider, large):
    """Another account of the large model's."""
    second = Provider()
    chat.edit(large, endpoints=[{"base_url": provider.url}, {"base_url": second.url}])
    yield second
    second.stop()


def test_a_stored_response_is_continued_where_it_is(fluent, provider, other, forget):
    for at in (provider, other):
        at.script("large", says(None, calls=[tool_call("c1")]))
    steps = [forget(ask(fluent, "responses", headers=LARGE, stream=True)) for _ in range(2)]
    for step, added in zip(reversed(steps), ([], [user("In Celsius, please")]), strict=True):
        result = [{"type": "function_call_output", "call_id": "c1", "output": "Sunny"}, *added]
        ours = events_in(step)[0]["response"]["id"]
        answer = ask(fluent, "responses", result, previous_response_id=ours)
        assert (served_by(answer), answer.json()["previous_response_id"]) == ("large", ours)
        assert logged(answer).decision.continues == logged(step).pk
    turn = logged(ask(fluent, "responses", "Thanks", previous_response_id=answer.json()["id"])).decision
    assert (turn.model.name, turn.reason, turn.continues) == ("large", Reason.BOUND, None)
    assert (provider.models_called, other.models_called) == (["large"] * 3, ["large"] * 2)


def test_only_its_own_key_reaches_a_stored_response_or_conversation(fluent, web, provider, forget):
    ours = forget(ask(fluent, "responses", conversation="conv_1")).json()["id"]
    stranger, (theirs,) = web.client(), provider.stored
    for name in (ours, theirs):
        assert stranger.get(f"/v1/responses/{name}").status_code == 404
        assert stranger.post(f"/v1/responses/{name}/cancel").status_code == 404
        assert ask(stranger, "responses", previous_response_id=name).status_code == 404
    assert ask(stranger, "responses", conversation={"id": "conv_1"}).status_code == 404
    assert (len(provider.calls), provider.side_calls) == (1, [])
    assert fluent.get(f"/v1/responses/{ours}").json()["id"] == ours
    assert events_in(fluent.get(f"/v1/responses/{ours}?stream=true"))[-1]["response"]["id"] == ours
    assert fluent.post(f"/v1/responses/{ours}/cancel").json()["status"] == "cancelled"
    provider.stored.clear()
    gone = fluent.get(f"/v1/responses/{ours}")
    assert (gone.status_code, theirs in gone.text) == (404, False)


def test_a_reference_to_a_stored_item_goes_back_and_only_for_its_own_key(fluent, web, forget):
    (item,) = forget(ask(fluent, "responses", headers=LARGE)).json()["output"]
    later = [user(), {"type": "item_reference", "id": item["id"]}, user("And then?")]
    assert served_by(ask(fluent, "responses", later)) == "large"
    assert ask(web.client(), "responses", later).status_code == 404


def test_a_background_response_is_billed_when_it_is_retrieved(fluent, provider):
    provider.script("small", says(None, usage=None, status="queued", background=True))
    queued = ask(fluent, "responses", background=True)
    assert (queued.json()["status"], provider.models_called, logged(queued).usage_estimated) == (
        "queued",
        ["small"],
        True,
    )
    (stored,) = provider.stored.values()
    stored |= {"status": "completed", "usage": {"input_tokens": 700, "output_tokens": 900}}
    fluent.get(f"/v1/responses/{queued.json()['id']}")
    eventually(lambda: logged(queued).tokens == (700, 900, 0, 0))


@pytest.mark.parametrize("stream", [False, True])
def test_signed_reasoning_goes_back_to_its_model_on_a_later_turn(fluent, provider, forget, stream):
    for protocol, reply in SIGNED.items():
        provider.script("large", says("So", signature=f"sig-{protocol}"))
        forget(ask(fluent, protocol, headers=LARGE, stream=stream))
        assert served_by(ask(fluent, protocol, [user(), *reply, user("And then?")])) == "large"
    assert provider.models_called == ["large"] * 6


def test_reasoning_that_was_signed_elsewhere_finds_its_model_and_blames_nobody(fluent, provider):
    provider.script("small", fails(400, "Invalid `signature` in `thinking` block"))
    reply = ask(fluent, "messages", [user(), *SIGNED["messages"], user("And then?")])
    assert (served_by(reply), logged(reply).failed_models) == ("large", [])


def test_a_file_is_found_once_and_then_asked_for_where_it_is(fluent, provider, other):
    provider.usual.update(dict.fromkeys(("small", "large"), fails(404, "No such file")))
    with_file = [user([{"type": "document", "source": {"type": "file", "file_id": "file_1"}}])]
    first = ask(fluent, "messages", with_file)
    assert (served_by(first), logged(first).failed_models, Binding.objects.count()) == ("large", [], 1)
    for _ in range(3):
        ask(fluent, "messages", with_file)
    assert (len(provider.calls), len(other.calls)) == (2, 4)


def test_anthropics_threads_go_back_and_are_sent_again_if_their_endpoint_fails(fluent, web, provider, other):
    with anthropic.Anthropic(base_url=web.url, api_key=fluent.secret, max_retries=0) as client:
        thread = client.beta.messages.thread(model="support", max_tokens=9, extra_headers=LARGE)
        provider.script("large", says(None, calls=[tool_call("c1")]), says(), fails(503), fails(503))
        step = thread.send(user())
        answer = thread.send(user([{"type": "tool_result", "tool_use_id": "c1", "content": "Sunny"}]))
        assert str(outcome_of(answer.id).decision.continues) == step.id
        assert [len(call.body["messages"]) for call in provider.calls] == [1, 1]
        thread.send(user("Thanks"))
        assert len(other.calls[0].body["messages"]) == 5
    stolen = ask(web.client(), "messages", thread={"type": "continue", "previous_message_id": answer.id})
    assert (stolen.status_code, stolen.json()["error"]["details"]) == (404, {"error_code": "thread_not_found"})
