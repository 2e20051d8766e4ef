"""The SLA counts the answer that a user gets, through the gateway and the route API."""

from uuid import uuid4

import pytest

from feedback.learning.training_log import DecisionLog
from feedback.models import Progress, Settlement
from feedback.settling.settle import settle
from routing.models import Outcome, ResponseText
from tests.support.chat import TOOLS, Chat, tool_turn, user
from tests.support.making import edit
from tests.support.provider import Gate, chunk, says, streams, tool_call
from tests.support.waiting import eventually

OWN_UUID = "3f2b8c1e-5d4a-4b6f-9a7c-0e1d2c3b4a59"


@pytest.fixture
def chat(app, web, provider, task, small, large):
    for model in (small, large):
        edit(model, base_url=provider.url)
    edit(task, pinned_model=small, audit_rate=1)
    web.refresh()
    return Chat(web.url, app.api.secret, web.refresh)


def results_for(step):
    call = tool_call(f"call-{uuid4()}")
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": f"{step}"},
    ]


def loop_through_gateway(chat, provider, question, steps):
    messages, decisions = [user(question)], []
    provider.script("small", *(says(None, calls=[tool_call(f"call-{uuid4()}")]) for _ in range(steps)), says())
    while True:
        message = chat(messages, tools=TOOLS).choices[0].message
        decisions.append({"id": chat.decision})
        if not message.tool_calls:
            return decisions
        messages += tool_turn(message)


@pytest.mark.parametrize("named", [False, True])
def test_audits_that_pass_the_steps_and_fail_every_answer_are_a_breach(app, chat, named):
    turns = [{"messages": [user(f"Task {n}")], **({"conversation": f"c{n}"} if named else {})} for n in range(120)]
    for step in range(6):
        decisions = app.send(turns, lambda _: {"input_tokens": 1000, "output_tokens": 0})
        app.verdicts(decisions, lambda _, step=step: step < 5)
        for turn in turns:
            turn["messages"] += results_for(step)
    shown = app.status()
    assert (shown["status"], shown["answers"], shown["audits"], shown["requests"]) == ("breached", 120, 120, 720)
    assert shown["satisfaction"]["estimate"] < 0.02
    assert shown["cost_usd"] == pytest.approx(720 * 1000 * 0.15 / 1e6)
    assert Progress.objects.get().counted == 120


def test_a_loop_through_the_gateway_is_one_answer_that_any_of_its_ids_can_rate(app, chat, provider, task, small):
    loops = [loop_through_gateway(chat, provider, f"Task {n}", 5) for n in range(3)]
    eventually(lambda: Outcome.objects.count() == 18)
    app.verdicts([each for loop in loops for each in loop[:-1]], lambda _: True)
    thumbs = [(loops[0][0], "thumbs_down"), (loops[1][2], "thumbs_down"), (loops[1][0], "thumbs_up")]
    app.batch("feedback", [{"decision": each["id"], "signal": signal} for each, signal in thumbs])
    shown = app.status()
    assert [shown[name] for name in ("requests", "answers", "audits", "complaints", "praise")] == [18, 3, 0, 1, 1]
    rows = DecisionLog(task, Progress.objects.get(), [small]).latest(10, "all", word_format=None)
    assert (rows.calls.tolist(), rows.billed_tokens.tolist(), rows.rating.tolist()) == ([6] * 3, [600] * 3, [0, 1, -1])


def test_a_tool_call_that_nothing_continues_is_the_answer(app, chat, provider):
    provider.usual["small"] = says(None, calls=[tool_call("call_0")])
    example = [user("Oslo is sunny."), *results_for(0)]
    decisions = [{"id": chat([*example, user(f"Text {n}")], tools=TOOLS, conversation="batch").id} for n in range(3)]
    app.verdicts(decisions, lambda _: False)
    shown = app.status()
    assert (shown["answers"], shown["audits"]) == (3, 3)


def test_a_stopped_stream_is_an_answer(app, chat, provider):
    provider.script("small", *[streams(chunk(content="It is"), Gate())] * 40)
    stopped = []
    for _ in range(40):
        with chat(stream=True) as stream:
            stopped.append({"id": next(iter(stream)).id})
    whole = [{"id": chat().id} for _ in range(60)]
    eventually(lambda: Outcome.objects.count() == 100)
    app.batch("feedback", [{"decision": each["id"], "signal": "thumbs_down"} for each in stopped])
    app.verdicts(stopped + whole, lambda each: each in whole)
    shown = app.status()
    assert (shown["answers"], shown["status"]) == (100, "breached")
    assert shown["satisfaction"]["estimate"] == pytest.approx(0.6, abs=0.005)
    assert ResponseText.objects.get(pk=stopped[0]["id"]).text == "It is"


@pytest.mark.parametrize(
    "own_id", [OWN_UUID, OWN_UUID.replace("-", "").upper(), "01a2d58c-3045-7298-933b-e98155f3a9c2", "msg-1"]
)
def test_an_applications_own_id_is_joined_whatever_it_looks_like(app, own_id):
    app.route([{"prompt": "Hi", "reference": own_id}])
    app.batch("feedback", [{"decision": own_id, "signal": "thumbs_down"}])
    settle()
    assert Settlement.objects.get().rating is False
