"""Each test needs another project's server, named by the path of its program in an environment of its own."""

import tempfile
from itertools import product
from pathlib import Path

import pytest

from benchmarks.contenders import LITELLM_KEY, litellm_proxy
from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.models import Decision
from tests.support import small_model
from tests.support.chat import Chat, outcome_of, text_in, user
from tests.support.clients import CLIENTS, ask
from tests.support.other_servers import program, serving
from tests.support.protocols import ALL


def thumbed_up(api, decision, **about):
    api.post("/api/v1/feedback", json={"signal": "thumbs_up", **(about or {"decision": decision})}).raise_for_status()
    settle(), settle()
    return Settlement.objects.get(pk=decision).rating


@pytest.fixture
def litellm():
    return program("TEST_LITELLM")


@pytest.fixture
def transformers(tmp_path):
    with serving([program("TEST_TRANSFORMERS"), "serve", "--device", "cpu"], tmp_path) as url:
        yield f"{url}/v1"


@pytest.fixture(scope="module")
def llama():
    server = program("TEST_LLAMA_SERVER")
    with tempfile.TemporaryDirectory() as folder:
        small_model.convert(model := Path(folder, "model.gguf"))
        settings = [
            "--offline",
            "--threads",
            "1",
            "--parallel",
            "1",
            "--ctx-size",
            "2048",
            "--temp",
            "0",
            "--predict",
            "20",
        ]
        with serving([server, "--model", model, *settings], Path(folder)) as url:
            yield f"{url}/v1"


def test_llama_cpp_answers_each_client_in_its_own_protocol(llama, chat, web, api, small):
    chat.edit(small, base_url=llama, protocols=ALL, timeout_s=600)
    tokens = set()
    for client, stream in product(CLIENTS, (False, True)):
        if (client, stream) == ("openai responses", True):
            continue  # This SDK's stream helper needs an output_index, which llama.cpp leaves out.
        answer = ask(client, web.url, api.secret, stream=stream)
        outcome = outcome_of(answer.decision)
        assert "Paris" in answer.text, client
        assert (outcome.model_id, outcome.delivered, outcome.usage_estimated) == (small.pk, True, False), client
        assert thumbed_up(api, answer.decision)
        tokens.add((outcome.input_tokens, outcome.output_tokens))
    assert len(tokens) == 1  # The same question, however each protocol reports its cached part.
    assert outcome.cached_tokens > 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_cascade_reads_a_real_models_confidence_and_the_client_sees_none(llama, unpinned, task, small, stream):
    unpinned.edit(small, base_url=llama, timeout_s=600)
    unpinned.edit(task, safe_model=small, cascade=True, cascade_streams=True, answer_pattern="Paris")
    reply = unpinned("What is the capital of France?", stream=stream)
    assert not any(each.choices[0].logprobs for each in (reply if stream else [reply]))
    assert 0.5 < unpinned.outcome.reading.lead.confidence < 1


def test_a_real_model_answers_whole_and_streamed(transformers, chat, api, small):
    chat.edit(small, base_url=transformers, upstream_model=small_model.MODEL, timeout_s=600)
    question = {"messages": "What is the capital of France?", "max_tokens": 20, "temperature": 0, "allow": "small"}
    assert "Paris" in chat(**question).choices[0].message.content
    assert chat.outcome.output_tokens > 0
    assert "Paris" in text_in(chat(**question, stream=True))
    assert (chat.outcome.failed, chat.outcome.abandoned, chat.outcome.output_tokens > 0) == (False, False, True)
    assert thumbed_up(api, chat.decision)


def test_litellm_in_front_keeps_the_id_and_passes_the_headers(litellm, chat, api, tmp_path):
    models = {"support": {"model": "openai/support", "api_base": chat.options["base_url"], "api_key": api.secret}}
    with litellm_proxy(litellm, tmp_path, models, forward_client_headers_to_llm_api=True) as proxy:
        create = Chat(proxy.url, LITELLM_KEY).sdk.chat.completions.create
        whole = create(model="support", messages=[user()])
        chunks = list(create(model="support", messages=[user()], stream=True))
        create(model="support", messages=[user()], extra_headers={"X-Slar-Reference": "m1"})
    assert thumbed_up(api, whole.id)
    assert thumbed_up(api, chunks[0].id)
    assert thumbed_up(api, Decision.objects.get(reference="m1").pk, reference="m1")


def test_litellm_behind_is_an_endpoint_like_any_other(litellm, chat, api, provider, small, tmp_path, monkeypatch):
    monkeypatch.setenv("LITELLM_API_KEY", LITELLM_KEY)
    models = {"small": {"model": "openai/theirs", "api_base": provider.url, "api_key": "none"}}
    with litellm_proxy(litellm, tmp_path, models) as proxy:
        chat.edit(small, base_url=f"{proxy.url}/v1", api_key_env="LITELLM_API_KEY")
        whole = chat()
        assert text_in(chat(stream=True)) == "Hello there"
    assert provider.models_called == ["theirs", "theirs"]
    assert [outcome_of(each).input_tokens for each in (whole.id, chat.decision)] == [100, 100]
    assert thumbed_up(api, whole.id)
