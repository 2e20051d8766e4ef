import asyncio
import json

import openai
import pytest
from pydantic import BaseModel

from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.engine.costs import Tokens
from routing.models import Decision, PromptText, ResponseText
from tests.support.chat import TOOLS, Chat, outcome_of, text_in, user
from tests.support.making import make_task
from tests.support.provider import USAGE, Gate, after, chunk, says, streams, tool_call
from tests.support.waiting import eventually

IMAGE = [
    {"type": "text", "text": "What is it?"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
]


def test_a_completion_is_logged_and_its_id_takes_feedback(chat, api, small):
    reply = chat(reference="m1", conversation="c1", user="u1")
    logged = api.get(f"/api/v1/decisions/{reply.id}").json()
    assert reply.choices[0].message.content == "Hello there"
    assert (reply.id, chat.served_by) == (chat.decision, "small")
    assert (logged["reference"], logged["conversation"], logged["user"]) == ("m1", "c1", "u1")
    assert logged["outcome"]["cost_usd"] == small.prices.usd(Tokens(100, 10))
    assert logged["outcome"]["latency_ms"] > 0
    api.post("/api/v1/feedback", json={"decision": reply.id, "signal": "thumbs_up"})
    settle()
    assert Settlement.objects.get().rating is True


def test_a_stream_is_logged_with_its_usage_and_first_token(chat, task):
    chat.edit(task, store_text="all")
    stream = chat(stream=True)
    assert Decision.objects.filter(pk=chat.decision).exists()
    chunks = list(stream)
    assert (text_in(chunks), {each.id for each in chunks}) == ("Hello there", {chat.decision})
    assert (chat.outcome.input_tokens, chat.outcome.output_tokens, chat.outcome.usage_estimated) == (100, 10, False)
    assert 0 < chat.outcome.first_token_ms <= chat.outcome.latency_ms
    assert (PromptText.objects.get().transcript, ResponseText.objects.get().text) == ("Hi", "Hello there")


def test_usage_is_always_asked_for_and_passed_on_only_by_request(chat, provider):
    assert all(each.choices and each.usage is None for each in chat(stream=True))
    assert provider.calls[0].body["stream_options"] == {"include_usage": True}
    last = list(chat(stream=True, stream_options={"include_usage": True}))[-1]
    assert (last.choices, last.usage.total_tokens) == ([], USAGE["total_tokens"])


def test_the_async_client_completes_and_streams(chat):
    async def talk():
        async with openai.AsyncOpenAI(**chat.options) as client:
            whole = await client.chat.completions.create(model="support", messages=[user()])
            stream = await client.chat.completions.create(model="support", messages=[user()], stream=True)
            return whole.choices[0].message.content, text_in([each async for each in stream])

    assert asyncio.run(talk()) == ("Hello there", "Hello there")


def test_tools_images_and_unknown_fields_pass_through_both_ways(chat, provider, small):
    chat.edit(small, upstream_model="theirs-v2")
    provider.usual["theirs-v2"] = says(None, calls=[tool_call("call_1")], citations=["a"])
    sent = {"messages": [user(IMAGE)], "tools": TOOLS, "temperature": 0.2}
    reply = chat(**sent, extra_body={"top_k": {"of": [3]}})
    assert provider.calls[0].body == {"model": "theirs-v2", "top_k": {"of": [3]}, **sent}
    assert (reply.choices[0].message.tool_calls[0].id, reply.citations) == ("call_1", ["a"])
    with chat.sdk.chat.completions.stream(model="support", messages=[user()]) as stream:
        final = stream.get_final_completion()
    assert json.loads(final.choices[0].message.tool_calls[0].function.arguments) == {"city": "Oslo"}
    assert final.citations == ["a"]


def test_structured_output_is_parsed(chat, provider):
    class City(BaseModel):
        name: str

    provider.script("small", says('{"name": "Oslo"}'))
    reply = chat.sdk.chat.completions.parse(model="support", messages=[user()], response_format=City)
    assert reply.choices[0].message.parsed == City(name="Oslo")
    assert provider.calls[0].body["response_format"]["type"] == "json_schema"


def test_the_models_are_the_tasks_that_the_key_reaches(chat, web, task, small):
    make_task("billing", [small])
    limited = Chat(web.url, web.client(tasks=[task]).secret)
    assert {model.id for model in chat.sdk.models.list()} == {"billing", "support"}
    assert [model.id for model in limited.sdk.models.list()] == ["support"]
    assert limited.sdk.models.retrieve("support").id == "support"
    with pytest.raises(openai.PermissionDeniedError):
        limited(model="billing")


def test_refusals_become_the_sdks_own_errors(chat, web):
    with pytest.raises(openai.AuthenticationError):
        Chat(web.url, "wrong")()
    with pytest.raises(openai.PermissionDeniedError, match="route"):
        Chat(web.url, web.client(scopes=["read"]).secret)()
    with pytest.raises(openai.NotFoundError) as unknown:
        chat(model="gpt-6-sol")
    assert (unknown.value.code, unknown.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.NotFoundError, match="chat/completions"):
        chat.sdk.embeddings.create(model="support", input="Hi")


def test_bad_requests_name_their_fault_and_reach_nobody(chat, api, provider):
    good = {"model": "support", "messages": [user()]}
    bodies = {
        "not valid JSON": '{"model": NaN}',
        "surrogate": json.dumps(good | {"messages": [user("\ud83d")]}),
        "nested too deeply": json.dumps(good)[:-1] + ', "x": ' + "[" * 600 + "]" * 600 + "}",
        "JSON object": "[]",
        "model": json.dumps(good | {"model": 1}),
        "messages": json.dumps(good | {"messages": ["Hi"]}),
        "stream": json.dumps(good | {"stream": "yes"}),
    }
    for cause, body in bodies.items():
        reply = api.post("/v1/chat/completions", content=body)
        assert (reply.status_code, cause in reply.json()["error"]["message"]) == (400, True), reply.text
    assert api.post("/v1/chat/completions", json=good, headers={"X-Slar-Reference": "x" * 300}).status_code == 400
    assert api.get("/v1/chat/completions").status_code == 405
    assert (provider.calls, Decision.objects.count()) == ([], 0)


def test_odd_text_is_passed_on_and_logged(chat, task, provider):
    chat.edit(task, store_text="all")
    provider.script("small", says("Half \ud83d and \0"))
    assert chat("Nul \0 世界", user="\0" * 300).choices[0].message.content == "Half \ud83d and \0"
    assert provider.calls[0].body["messages"] == [user("Nul \0 世界")]
    assert not chat.outcome.failed


def test_closing_a_stream_hangs_up_and_logs_the_cost_so_far(chat, provider):
    provider.script("small", streams(chunk(content="word " * 40), Gate()))
    stream = chat(stream=True)
    next(stream)
    stream.close()
    eventually(lambda: provider.calls[0].hung_up)
    outcome = chat.outcome
    assert (outcome.abandoned, outcome.failed, outcome.failed_models) == (True, False, [])
    assert (outcome.output_tokens, outcome.usage_estimated) == (50, True)
    assert outcome.cost_usd > 0


def test_cancelling_a_call_hangs_up_and_tries_no_fallback(chat, provider):
    async def give_up():
        async with openai.AsyncOpenAI(**chat.options) as client:
            call = asyncio.create_task(client.chat.completions.create(model="support", messages=[user()]))
            await asyncio.to_thread(eventually, lambda: provider.calls)
            call.cancel()
            await asyncio.wait([call])

    provider.script("small", after(Gate()))
    asyncio.run(give_up())
    eventually(lambda: provider.calls[0].hung_up)
    assert outcome_of(eventually(Decision.objects.first).pk).abandoned
    assert provider.models_called == ["small"]
