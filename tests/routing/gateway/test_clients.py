import asyncio
import json
import re
from pathlib import Path

import pytest

from feedback.models import Settlement
from feedback.settling.settle import settle
from routing.models import Decision
from tests.support import replies
from tests.support.chat import outcome_of
from tests.support.clients import CLIENTS, ask
from tests.support.provider import CUT, USAGE, chunk, fails, says, streams, tool_call

MANUAL = (Path(__file__).parents[3] / "docs/integrations.md").read_text()
each_client = pytest.mark.parametrize("client", CLIENTS)
pytestmark = pytest.mark.usefixtures("fluent")


async def breaks_off(request, call):
    if call.protocol == "chat":
        return await streams(chunk(role="assistant", content="Half of"), CUT)(request, call)
    build, events_of = replies.BY_PROTOCOL[call.protocol]
    return await streams(*events_of(build(call.body, "Half of an answer", (), USAGE, None))[:-4], CUT)(request, call)


@each_client
def test_a_tool_loop_whole_and_streamed_is_one_answer_that_takes_a_thumb(client, web, api, provider):
    for stream in (False, True):
        provider.script("small", says(None, calls=[tool_call(f"call_{stream}")]), says("It is sunny."))
        answer = ask(client, web.url, api.secret, stream=stream)
        assert answer.text == "It is sunny."
        assert "Sunny in Oslo" in json.dumps(provider.calls[-1].body)
        outcome = outcome_of(answer.decision)
        assert (outcome.input_tokens, outcome.output_tokens, outcome.delivered) == (100, 10, True)
        api.post("/api/v1/feedback", json={"decision": answer.decision, "signal": "thumbs_up"}).raise_for_status()
        settle(), settle()
        assert Settlement.objects.get(pk=answer.decision).rating is True
    figures = api.get("/api/v1/tasks/support").json()
    assert (figures["requests"], figures["answers"]) == (4, 2)


@each_client
def test_refusals_and_a_broken_stream_raise_errors(client, web, api, provider):
    with pytest.raises(Exception, match="unknown or revoked") as refused:
        ask(client, web.url, "wrong")
    assert refused.value.status_code == 401
    provider.script("small", breaks_off)
    with pytest.raises(Exception, match="No model gave a whole answer"):
        ask(client, web.url, api.secret, stream=True)
    provider.usual["small"] = provider.usual["large"] = fails(400, "No such tool choice.")
    with pytest.raises(Exception, match="No such tool choice") as refused:
        ask(client, web.url, api.secret)
    assert refused.value.status_code == 400


@pytest.mark.parametrize(
    "recipe", ["The openai SDK", "The OpenAI Agents SDK", "The Anthropic SDK", "pydantic-ai", "Langfuse"]
)
def test_the_manuals_recipe_ends_in_a_thumb(recipe, web, api, provider, monkeypatch):
    monkeypatch.setenv("SLAR_KEY", api.secret)
    blocks = [
        re.search(r"```python\n(.*?)```", text, re.DOTALL)[1] for text in (MANUAL, MANUAL.split(f"## {recipe}")[1])
    ]
    with asyncio.Runner():  # Closes the event loop that the libraries' run_sync leaves open.
        exec("".join(blocks).replace("http://127.0.0.1:8000", web.url), {})
    outcome_of(Decision.objects.get().pk)
    settle(), settle()
    assert Settlement.objects.get().rating is True
    assert "user" not in provider.calls[0].body
