from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from routing.upstream.quirks import known_protocols
from tests.support.chat import user
from tests.support.protocols import ask
from tests.support.provider import Gate, Provider, after, fails
from tests.support.waiting import eventually


@pytest.fixture
def west(chat, provider, small):
    """The small model's second endpoint. `provider` is its first."""
    second = Provider()
    limited = [{"base_url": provider.url, "max_concurrency": 1}, {"base_url": second.url, "max_concurrency": 2}]
    chat.edit(small, endpoints=limited)
    yield second
    second.stop()


def test_load_is_spread_and_each_conversation_keeps_its_endpoint(chat, provider, west):
    conversations = [[user(f"Topic {number}")] for number in range(4)]
    for turn in range(3):
        for messages in conversations[: 4 - turn]:
            messages += [chat(messages).choices[0].message.model_dump(exclude_none=True), user("More")]
    east, other = ({call.body["messages"][0]["content"] for call in at.calls} for at in (provider, west))
    assert (east, other) == ({"Topic 0", "Topic 2"}, {"Topic 1", "Topic 3"})


@pytest.mark.parametrize("failure", [fails(503), fails(400, "Out of credit")])
def test_the_other_endpoint_comes_before_another_model_and_only_the_failing_one_rests(chat, provider, west, failure):
    provider.usual["small"] = failure
    for _ in range(12):
        chat()
        assert chat.served_by == "small"
    assert len(provider.calls) <= 4 and len(west.calls) == 12


def test_each_endpoint_has_its_own_limit(chat, provider, west):
    gate = Gate()
    provider.usual["small"] = west.usual["small"] = after(gate)
    with ThreadPoolExecutor(3) as threads:
        for _ in range(3):
            threads.submit(chat)
        eventually(lambda: (len(provider.calls), len(west.calls)) == (1, 2))
        chat()
        gate.set()
    assert provider.models_called == ["small", "large"]


def test_an_endpoint_has_its_headers_query_and_name_for_the_model(chat, provider, small, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", secret := "0123456789abcdef")
    azure = {"headers": {"api-key": "${AZURE_KEY}"}, "query": {"api-version": "v 1"}, "upstream_model": "deployed"}
    chat.edit(small, endpoints=[{"base_url": provider.url, **azure}])
    provider.script("deployed", fails(400, f"Bad {secret} or 0123****cdef"))
    with pytest.raises(openai.BadRequestError, match=r"Bad \[key\] or \[key\]"):
        chat(allow="small")
    (call,) = provider.calls
    assert (call.headers["Api-Key"], call.query, "Authorization" in call.headers) == (
        secret,
        {"api-version": "v 1"},
        False,
    )


def test_a_model_sets_and_drops_parameters(fluent, chat, provider, small):
    parameters = {"seed": 1, "chat": {"reasoning_effort": "low"}, "responses": {"reasoning": {"effort": "low"}}}
    chat.edit(small, parameters=parameters, drop_parameters=["user", "reasoning.mode"])
    ask(fluent, "chat", user="u1", reasoning_effort="high")
    ask(fluent, "responses", user="u1", reasoning={"effort": "high", "summary": "auto", "mode": "x"})
    common = {"model": "small", "seed": 1}
    assert [call.body for call in provider.calls] == [
        common | {"messages": [user()], "reasoning_effort": "low"},
        common | {"input": [user()], "reasoning": {"effort": "low", "summary": "auto"}},
    ]


def test_a_known_provider_speaks_its_protocols_unasked():
    assert "responses" in known_protocols("https://eu.api.openai.com/v1")
    assert "messages" in known_protocols("https://api.anthropic.com/v1")
    assert known_protocols("https://notapi.openai.com.test/v1") == ("chat",)


def test_an_edit_reaches_an_endpoint_that_is_in_use(chat, provider, small):
    chat()
    chat.edit(small, input_usd_per_mtok=10, output_usd_per_mtok=0, parameters={"seed": 1})
    chat()
    assert (chat.outcome.cost_usd, provider.calls[1].body["seed"]) == (pytest.approx(100 * 10 / 1e6), 1)
