"""Opt-in: each test needs another project's server, named by the path of its program in an environment of its own."""

import os
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from benchmarks.contenders import LITELLM_KEY, litellm_proxy
from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.models import Decision
from tests.support.chat import Chat, outcome_of, text_in, user
from tests.support.processes import Process, free_port
from tests.support.waiting import eventually

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def program(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a program")
    return Path(os.environ[variable]).absolute()


def thumbed_up(api, decision, **about):
    api.post("/api/v1/feedback", json={"signal": "thumbs_up", **(about or {"decision": decision})}).raise_for_status()
    settle(), settle()
    return Settlement.objects.get(pk=decision).rating


@pytest.fixture
def litellm():
    return program("TEST_LITELLM")


@pytest.fixture
def transformers(tmp_path):
    port = free_port()
    command = [program("TEST_TRANSFORMERS"), "serve", "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    server = Process(command, tmp_path / "transformers.log")

    def listening():
        assert server.poll() is None, server.output()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health")

    try:
        eventually(listening, timeout_s=300)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_a_real_model_answers_whole_and_streamed(transformers, chat, api, small):
    chat.edit(small, base_url=transformers, upstream_model=SMOL, timeout_s=600)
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
