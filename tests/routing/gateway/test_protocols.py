import json

import pytest

from routing.engine.costs import Tokens
from routing.models import Decision, PromptText, Reason, ResponseText
from routing.upstream.protocols import PROTOCOLS
from tests.support import replies
from tests.support.protocols import ALL, ask, events_in, logged, served_by
from tests.support.provider import CUT, USAGE, chunk, envelope, fails, says, sends, streams, tool_call

CACHED = USAGE | {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}
EVERY_WAY = [(protocol, stream) for protocol in ALL for stream in (False, True)]


def opening(protocol, count):
    build, events_of = replies.BY_PROTOCOL[protocol]
    return events_of(build({"model": "small"}, "Half an answer", [], USAGE, None))[:count]


def test_each_protocol_passes_through_and_is_billed_by_bucket(fluent, chat, provider, task):
    chat.edit(task, store_text="all")
    provider.usual["small"] = says(usage=CACHED, novel="field")
    for protocol, stream in EVERY_WAY:
        reply = ask(fluent, protocol, stream=stream, unheard_of={"a": [1]})
        outcome, sent = logged(reply), provider.calls[-1]
        assert (sent.protocol, sent.model, sent.body["unheard_of"]) == (protocol, "small", {"a": [1]})
        assert (outcome.tokens, outcome.delivered, outcome.usage_estimated) == (Tokens(100, 10, 60, 30), True, False)
        assert '"novel":"field"' in reply.text and f'"id":"{outcome.pk}"' in reply.text
        assert PromptText.objects.get(pk=outcome.pk).transcript == "Hi"
        assert ResponseText.objects.get(pk=outcome.pk).text == "Hello there"


def test_a_pool_that_lacks_the_protocol_says_what_to_do(chat, api, provider, large):
    refused = ask(api, "messages")
    assert (refused.status_code, refused.json()["type"]) == (400, "error")
    assert all(words in refused.json()["error"]["message"] for words in ('add "messages"', "/v1/chat/completions"))
    chat.edit(large, protocols=["responses"])
    assert (served_by(ask(api, "responses")), provider.models_called) == ("large", ["large"])


def test_anthropics_key_headers_query_and_count(fluent, chat, provider, small, monkeypatch):
    monkeypatch.setenv("THEIR_KEY", "sk-theirs-0123456789")
    chat.edit(small, api_key_env="THEIR_KEY")
    headers = {
        "authorization": "",
        "x-api-key": fluent.secret,
        "anthropic-beta": "a,b",
        "anthropic-version": "2031-01-01",
    }
    body = {"model": "support", "messages": [{"role": "user", "content": "Hi"}], "metadata": {"user_id": "u1"}}
    assert served_by(fluent.post("/v1/messages?beta=true&other=1", json=body, headers=headers)) == "small"
    assert fluent.post("/v1/messages/count_tokens?beta=true", json=body, headers=headers).json() == {"input_tokens": 42}
    for call in (*provider.calls, *provider.side_calls):
        sent = [call.headers[name] for name in ("X-Api-Key", "Anthropic-Beta", "Anthropic-Version")]
        assert (call.model, call.query, sent) == (
            "small",
            {"beta": "true"},
            ["sk-theirs-0123456789", "a,b", "2031-01-01"],
        )
    assert Decision.objects.get().user == "u1"
    unknown = fluent.post("/v1/messages", json=body, headers=headers | {"x-api-key": "wrong"})
    assert (unknown.status_code, unknown.json()["error"]["type"]) == (401, "authentication_error")


def test_cache_writes_are_priced_by_their_lifetime(fluent, chat, provider, small):
    chat.edit(small, input_usd_per_mtok=3, cache_write_usd_per_mtok=3.75, cache_write_lifetimes={"12h": 9})
    lifetimes = {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}
    usage = {"input_tokens": 10, "output_tokens": 0, "cache_creation_input_tokens": 300, "cache_creation": lifetimes}
    provider.script("small", sends({"content": [{"type": "text", "text": "Hi"}], "usage": usage}))
    assert logged(ask(fluent, "messages")).cost_usd == pytest.approx((10 * 3 + 100 * 3.75 + 200 * 6) / 1e6)
    details = {"cache_write_tokens": 300, "cache_write_tokens_details": {"ttl_12h_tokens": 200, "ttl_30m_tokens": 100}}
    usage = {"input_tokens": 310, "output_tokens": 0, "input_tokens_details": details}
    provider.script("small", sends(replies.response({"model": "small"}, "Hi", [], None, None) | {"usage": usage}))
    assert logged(ask(fluent, "responses")).cost_usd == pytest.approx((10 * 3 + 100 * 3.75 + 200 * 9) / 1e6)


@pytest.mark.parametrize(
    ("protocol", "error"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Down"}}}),
    ],
)
def test_a_stream_falls_back_until_content_and_then_ends_in_its_own_error(fluent, provider, protocol, error):
    provider.script("small", streams(*opening(protocol, 3), error), streams(*opening(protocol, 5), CUT))
    fell_back, broken = (ask(fluent, protocol, stream=True) for _ in range(2))
    assert served_by(fell_back) == "large"
    assert [each["type"] for each in events_in(fell_back)].count(opening(protocol, 1)[0]["type"]) == 1
    assert "event: error\n" in broken.text and "small" in events_in(broken)[-1]["error"]["message"]
    assert logged(broken).failed


def test_a_refusal_comes_back_in_the_protocols_own_shape(fluent, provider):
    provider.usual.update(small=fails(400, "Bad role"), large=fails(400, "Another wording"))
    assert ask(fluent, "responses").json()["error"]["message"] == "Bad role"
    assert ask(fluent, "messages", stream=True).json()["type"] == "error"


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_loop_stays_in_every_protocol(fluent, provider, stream):
    results = {
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "weather", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Sunny"}]},
        ],
        "responses": [
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c1", "output": "Sunny"},
        ],
    }
    for protocol, turn in results.items():
        provider.script("large", says(None, calls=[tool_call("c1")]))
        step = logged(ask(fluent, protocol, stream=stream, headers={"X-Slar-Allow": "large"}))
        answer = logged(ask(fluent, protocol, [{"role": "user", "content": "Hi"}, *turn])).decision
        assert (step.called_tools, answer.continues, answer.reason) == (True, step.pk, Reason.TOOL_LOOP)
    assert provider.models_called == ["large"] * 4


def test_tags_are_kept_with_the_decision(fluent):
    for protocol in ALL:
        reply = ask(fluent, protocol, headers={"X-Slar-Tags": "customer=a%2Cb, feature=search"})
        assert logged(reply).decision.tags == {"customer": "a,b", "feature": "search"}
    assert ask(fluent, "chat", headers={"X-Slar-Tags": "customer"}).json()["error"]["param"] == "X-Slar-Tags"


@pytest.mark.parametrize(
    ("protocol", "body", "acts"),
    [
        ("chat", {"tools": [{"type": "function"}]}, False),
        ("chat", {"web_search_options": {}}, True),
        ("responses", {"tools": [{"type": "function"}], "store": True}, False),
        ("responses", {"tools": [{"type": "mcp"}]}, True),
        ("responses", {"background": True}, True),
        ("responses", {"conversation": "conv_1"}, True),
        ("messages", {"tools": [{"name": "a"}, {"type": "bash_20250124"}]}, False),
        ("messages", {"tools": [{"type": "web_search_20250305"}]}, True),
        ("messages", {"mcp_servers": [{}]}, True),
    ],
)
def test_what_acts_at_the_provider(protocol, body, acts):
    assert PROTOCOLS[protocol].acts(body) is acts


@pytest.mark.parametrize("asked", [False, True])
def test_log_probabilities_are_read_and_reach_only_a_client_that_asked(asked):
    tokens, chat, responses = [{"logprob": -1}, {"logprob": -0.5}], PROTOCOLS["chat"], PROTOCOLS["responses"]
    streamed = chunk("length", content="Hi")
    streamed["choices"][0]["logprobs"] = {"content": tokens}
    completion = envelope([{"message": {"content": "Hi"}, "logprobs": {"content": tokens}, "finish_reason": "length"}])
    response = replies.response({"model": "m"}, "Hi", [], USAGE, None)
    response["output"][0]["content"][0]["logprobs"] = tokens
    response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    for protocol, documents, take in (
        (chat, [streamed], "take_event"),
        (chat, [completion], "take_whole"),
        (responses, replies.response_events(response), "take_event"),
    ):
        reply = protocol.reply(protocol.with_logprobs({}) if asked else {})
        for document in json.loads(json.dumps(documents)):
            sent = getattr(reply, take)(document) or json.dumps(document).encode()
            assert asked or b'"logprob"' not in sent
        assert (reply.text, [each for _, each in reply.logprobs], reply.cut_off, b'"logprob"' in sent) == (
            "Hi",
            [-1, -0.5],
            True,
            asked,
        )
