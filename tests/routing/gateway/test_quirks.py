import openai
import pytest

from routing.engine.costs import Tokens
from routing.upstream.protocols import CHAT
from routing.upstream.quirks import Quirks
from routing.upstream.replies import TokenCounts
from tests.support.chat import text_in, user
from tests.support.provider import DONE, USAGE, Gate, chunk, envelope, fails, says, sends, streams, tool_call


def usage_of(reported):
    answer = CHAT.reply({})
    answer.take_whole(envelope([{"message": {"content": "word " * 8}}], usage=reported))
    return answer.usage(lambda: Tokens(77, 0))


@pytest.mark.parametrize(
    ("reported", "logged"),
    [
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 60}}, TokenCounts(Tokens(100, 10, 60))),
        (USAGE | {"completion_tokens_details": {"reasoning_tokens": 6}}, TokenCounts(Tokens(100, 10))),
        (USAGE | {"total_tokens": 400}, TokenCounts(Tokens(100, 300))),
        (USAGE | {"prompt_tokens_details": None, "completion_tokens_details": None}, TokenCounts(Tokens(100, 10))),
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 999}}, TokenCounts(Tokens(100, 10, 100))),
        (
            USAGE | {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}},
            TokenCounts(Tokens(100, 10, 60, 30)),
        ),
        (dict.fromkeys(USAGE, 0), TokenCounts(Tokens(0, 0))),
        (None, TokenCounts(Tokens(77, 10), estimated=True)),
        ({"prompt_tokens": -1, "completion_tokens": 10**30}, TokenCounts(Tokens(77, 10), estimated=True)),
    ],
    ids=[
        "cached",
        "reasoning",
        "thinking in total",
        "null details",
        "too many cached",
        "written",
        "zero",
        "none",
        "absurd",
    ],
)
def test_usage_is_split_into_buckets_that_do_not_overlap(reported, logged):
    assert usage_of(reported) == logged


def test_cached_tokens_are_billed_once_at_their_own_price(chat, provider, small):
    chat.edit(small, input_usd_per_mtok=2, cached_input_usd_per_mtok=0.5, output_usd_per_mtok=10)
    provider.script("small", says(usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 60}}))
    chat()
    assert chat.outcome.cost_usd == pytest.approx((40 * 2 + 60 * 0.5 + 10 * 10) / 1e6)


def test_a_price_of_zero_is_a_price(chat, small):
    chat.edit(small, input_usd_per_mtok=0, output_usd_per_mtok=0)
    chat()
    assert (chat.served_by, chat.outcome.cost_usd) == ("small", 0)


def test_geminis_repeated_usage_and_unnumbered_calls_are_put_right(chat, provider):
    signed = tool_call("a") | {"extra_content": {"google": {"thought_signature": "s1"}}}
    first = chunk(role="assistant", tool_calls=[signed], usage=USAGE | {"completion_tokens": 1, "total_tokens": 101})
    provider.script("small", streams(first, chunk("stop", tool_calls=[tool_call("b")], usage=USAGE), DONE))
    chunks = list(chat(stream=True, stream_options={"include_usage": True}))
    calls = [call for each in chunks[:-1] for call in each.choices[0].delta.tool_calls]
    assert [(call.index, call.id) for call in calls] == [(0, "a"), (1, "b")]
    assert calls[0].extra_content == signed["extra_content"]
    assert [each.usage and each.usage.completion_tokens for each in chunks] == [None, None, 10]
    assert chat.outcome.output_tokens == 10


def test_geminis_error_in_an_array_gets_openais_shape(chat, provider):
    provider.script("small", sends([{"error": {"code": 400, "message": "Bad role", "status": "INVALID"}}], 400))
    with pytest.raises(openai.BadRequestError) as refused:
        chat(allow="small")
    assert (refused.value.body["message"], refused.value.code) == ("Bad role", "400")


def test_azures_empty_choices_and_missing_deltas_crash_no_client(chat, provider):
    filtered = envelope([{"index": 0, "finish_reason": None, "content_filter_results": {"hate": "safe"}}])
    steps = [envelope([], prompt_filter_results=[]), chunk(content="Fine"), filtered, chunk("stop"), DONE]
    provider.script("small", streams(*steps))
    chunks = list(chat(stream=True))
    assert (text_in(chunks), chunks[1].choices[0].content_filter_results) == ("Fine", {"hate": "safe"})


def test_anthropic_gets_no_request_for_several_choices(chat, web, small):
    assert not Quirks.at("https://api.anthropic.com/v1").many_choices
    chat(n=1)
    web.state["endpoints"].of(small)[0].memory.quirks = Quirks.at("https://api.anthropic.com/v1")
    for choices, expected in ((1, "small"), (2, "large")):
        chat(n=choices)
        assert chat.served_by == expected


@pytest.mark.parametrize(
    ("base_url", "sent", "received"),
    [
        ("http://gpu:11434/v1", "max_completion_tokens", "max_tokens"),
        ("https://api.openai.com/v1", "max_tokens", "max_completion_tokens"),
        ("http://gpu:8000/v1", "max_completion_tokens", "max_completion_tokens"),
    ],
)
def test_the_length_limit_goes_by_the_name_that_the_endpoint_knows(base_url, sent, received):
    Quirks.at(base_url).adapt_chat(request := {sent: 5})
    assert request == {received: 5}


def test_ollama_is_recognised_and_spared_what_it_would_drop(chat, provider):
    provider.usual["small"] = says(system_fingerprint="fp_ollama")
    chat()
    chat(max_completion_tokens=5)
    chat("word " * 4000)
    assert (provider.calls[1].body["max_tokens"], provider.models_called) == (5, ["small", "small", "large"])


def test_vllms_reasoning_is_passed_on_at_once_and_billed(chat, provider):
    for field in ("reasoning_content", "reasoning"):
        gate = Gate()
        provider.script("small", streams(chunk(**{field: "hmm " * 100}), gate, chunk("stop", content="Four"), DONE))
        stream = chat(stream=True)
        assert getattr(next(stream).choices[0].delta, field).startswith("hmm")
        gate.set()
        assert (text_in(stream), chat.outcome.output_tokens) == ("Four", 101)


def test_a_stream_that_ends_at_its_finish_reason_is_whole(chat, api, provider):
    provider.usual["small"] = streams(chunk(role="assistant"), chunk(content="word " * 8), chunk("stop"))
    body = {"model": "support", "messages": [user()], "stream": True}
    assert api.post("/v1/chat/completions", json=body).content.endswith(DONE)
    usage = list(chat(stream=True, stream_options={"include_usage": True}))[-1].usage
    assert (usage.completion_tokens, usage.estimated) == (10, True)
    assert (chat.outcome.failed, chat.outcome.abandoned, chat.outcome.usage_estimated) == (False, False, True)


def test_a_stream_ends_at_done_even_if_the_endpoint_stays_on_the_line(chat, provider):
    provider.script("small", streams(chunk(content="All"), DONE, Gate()))
    assert (text_in(chat(stream=True)), chat.outcome.failed) == ("All", False)


def test_an_endpoint_that_refuses_stream_options_is_asked_without(chat, provider):
    provider.script("small", fails(400, "Unknown parameter: 'stream_options'"))
    assert [text_in(chat(stream=True)) for _ in range(2)] == ["Hello there"] * 2
    assert ["stream_options" in call.body for call in provider.calls] == [True, False, False]


def test_an_endpoint_that_does_not_stream_still_answers_a_stream(chat, provider):
    provider.script("small", sends(envelope([{"message": {"content": "All"}, "finish_reason": "stop"}], usage=USAGE)))
    assert (text_in(chat(stream=True)), chat.outcome.input_tokens) == ("All", 100)
