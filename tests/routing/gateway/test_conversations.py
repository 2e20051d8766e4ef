import json
from itertools import count

import openai
import pytest

from feedback.models import Feedback, Settlement
from feedback.settling.settle import settle
from routing.engine.costs import Tokens
from routing.engine.words import count_words
from routing.models import Decision, Outcome, Reason
from tests.support.chat import TOOLS, tool_turn, user
from tests.support.making import trust_every_model
from tests.support.provider import Gate, chunk, fails, says, streams, tool_call
from tests.support.waiting import eventually

ANSWER = {"role": "assistant", "content": "Hello there"}


def agent(provider):
    """Calls a tool at every turn, and reads from its prompt cache what the same model saw last."""
    numbers, cached = count(), {}

    async def reply(request, call):
        tokens = len(json.dumps(call.body["messages"])) // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 20}
        usage["prompt_tokens_details"] = {"cached_tokens": cached.get(call.model, 0)}
        cached[call.model] = tokens
        return await says(None, calls=[tool_call(f"call_{next(numbers)}")], usage=usage)(request, call)

    provider.usual.update(small=reply, large=reply)


def decision(chat):
    return Decision.objects.get(pk=chat.decision)


def test_a_loop_of_fifty_turns_stays_and_pays_for_each_token_in_full_once(unpinned, provider, task, large):
    chat, messages = unpinned, [user("Plan my trip. " * 300)]
    agent(provider)
    chat.edit(large, cached_input_usd_per_mtok=0.3)
    reply = chat(messages, tools=TOOLS, allow="large")  # Left alone, the router prefers small.
    for _ in range(49):
        messages += tool_turn(reply.choices[0].message)
        reply = chat(messages, tools=TOOLS)
    sizes = [len(json.dumps(call.body["messages"])) // 4 for call in provider.calls]
    eventually(lambda: Outcome.objects.count() == 50)
    bill = sum(Outcome.objects.values_list("cost_usd", flat=True))
    assert provider.models_called == ["large"] * 50
    assert Decision.objects.filter(reason=Reason.TOOL_LOOP, probability=1).count() == 49
    assert bill == pytest.approx((sizes[-1] * 3 + sum(sizes[:-1]) * 0.3 + 50 * 20 * 12) / 1e6)
    assert bill < 0.15 * large.prices.usd(Tokens(sum(sizes), 50 * 20))


def test_loops_with_the_same_call_ids_keep_their_own_models(chat, provider):
    provider.usual.update(dict.fromkeys(("small", "large"), says(None, calls=[tool_call("call_0")])))
    loops = {name: [user(f"Ask {name}")] for name in ("large", "small")}
    for name, messages in loops.items():
        with chat.sdk.chat.completions.stream(
            model="support", messages=messages, extra_headers={"X-Slar-Allow": name}
        ) as stream:
            messages += tool_turn(stream.get_final_completion().choices[0].message)
    for name, messages in loops.items():
        chat(messages)
        assert chat.served_by == name


def test_a_loop_stays_when_its_history_is_rewritten_and_is_free_once_it_ends(chat, provider):
    provider.script("large", says(None, calls=[tool_call("call_a")]))
    messages = [user("Summary"), *tool_turn(chat(allow="large").choices[0].message), user("Be brief")]
    chat(messages)
    chat([*messages, ANSWER, user("Thanks")])
    assert provider.models_called == ["large", "large", "small"]


def test_a_loop_keeps_its_side_of_the_rollout(unpinned, provider, task):
    agent(provider)
    unpinned.edit(task, rollout=0)
    messages = [user(), *tool_turn(unpinned().choices[0].message)]
    unpinned.edit(task, rollout=1)
    unpinned(messages)
    assert (unpinned.served_by, decision(unpinned).routed) == ("large", False)


def test_a_loop_leaves_only_a_model_that_fails_and_blames_no_client(chat, provider):
    agent(provider)
    messages = [user(), *tool_turn(chat(allow="large").choices[0].message)]
    provider.script("large", fails(503), fails(503))
    provider.script("small", fails(400, "Missing thought signature"))
    with pytest.raises(openai.InternalServerError):
        chat(messages)
    messages += tool_turn(chat(messages).choices[0].message)
    assert chat.served_by == "small"
    assert chat(messages) and decision(chat).model.name == "small"


@pytest.mark.parametrize("named", [{"conversation": "c1"}, {}], ids=["named", "unnamed"])
def test_a_conversation_moves_only_when_that_is_worth_its_prompt_cache(unpinned, task, small, large, named):
    chat, opening = unpinned, [user("A long contract. " * 20_000)]
    chat.edit(small, input_usd_per_mtok=1)
    trust_every_model(task)
    for cached_price, expected in ((0.3, "large"), (2.9, "small")):
        chat.edit(large, cached_input_usd_per_mtok=cached_price)
        chat(opening, allow="large", **named)
        chat([*opening, ANSWER, user(f"And at {cached_price}?")], **named)
        assert (chat.served_by, decision(chat).probability) == (expected, 1)


def test_an_unnamed_conversation_keeps_its_side_of_the_rollout(unpinned, task, large):
    opening = [user("A long contract. " * 500)]
    unpinned.edit(large, cached_input_usd_per_mtok=0.3)
    unpinned.edit(task, rollout=0)
    unpinned(opening)
    unpinned.edit(task, rollout=0.999)
    unpinned([*opening, ANSWER, user("And then?")])
    assert (unpinned.served_by, decision(unpinned).routed) == ("large", False)


def test_a_short_follow_up_is_read_with_its_conversation(chat):
    chat([user("Prove the Riemann hypothesis. " * 9), ANSWER, user("And then?")])
    words = bytes(decision(chat).word_counts)
    assert count_words("riemann " * 9) in [words[at : at + 2] for at in range(0, len(words), 2)]


def test_a_regenerate_is_a_complaint_and_goes_to_a_stronger_model(unpinned):
    chat = unpinned
    first = chat(conversation="c1", allow="small")
    chat("Write a title for this chat", conversation="c1")
    list(chat(conversation="c1", stream=True))
    assert (chat.served_by, decision(chat).reason) == ("large", Reason.REGENERATED)
    chat(conversation="c1")
    assert chat.served_by == "large"
    settle()
    assert Settlement.objects.get(pk=first.id).rating is False
    assert list(Feedback.objects.values_list("signal", flat=True)) == ["regenerate"] * 2


def test_what_only_looks_like_a_regenerate_is_none(chat, provider):
    def picture(url):
        return [user([{"type": "image_url", "image_url": {"url": url}}])]

    chat(conversation="c1")
    chat(conversation="c1", headers={"x-stainless-retry-count": "1"})
    chat(conversation="c2")
    chat(), chat()
    chat(picture("data:,a"), conversation="c3"), chat(picture("data:,b"), conversation="c3")
    provider.script("small", streams(chunk(content="Half"), Gate()), fails(500))
    chat(conversation="c4", stream=True).close()
    assert chat.outcome.abandoned
    chat(conversation="c4", allow="small", retries=1)
    chat(conversation="c5", allow="small")
    assert not Decision.objects.exclude(regenerates=None).exists()


def test_the_route_api_keeps_a_named_conversation_where_it_is(api, web, small, large):
    def route(messages, **fields):
        body = {"task": "support", "messages": messages, "conversation": "c1", **fields}
        return api.post("/api/v1/route", json=body).json()

    loop = [user(), {"role": "assistant", "tool_calls": [tool_call("a")]}, {"role": "tool", "content": "Sunny"}]
    route([user()], allow=["large"])
    stayed = route(loop)
    assert (stayed["model"], stayed["fallbacks"]) == ("large", ["small"])
    fell_back = {"model": "small", "input_tokens": 9, "output_tokens": 9}
    api.post(f"/api/v1/decisions/{stayed['id']}/outcome", json=fell_back)
    assert Decision.objects.filter(pk=route(loop)["id"], model=small, reason=Reason.TOOL_LOOP).exists()
    assert Decision.objects.get(pk=route(loop, conversation=None)["id"]).probability == 1
