"""A cascade through the gateway. Its review is scripted here; the engine's own tests cover what it learns."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from math import exp

import numpy as np
import openai
import pytest

from feedback.judge import job as judging
from feedback.learning.training_log import DecisionLog
from feedback.models import Progress, Settlement, Trial
from feedback.rollups.read import window_totals
from feedback.settling.settle import settle
from feedback.trials.job import run_trials
from routing import clock
from routing.engine.cascade import planning
from routing.engine.cascade.drafts import NOBODY, Drafts
from routing.engine.cascade.review import review
from routing.engine.cascade.stages import VERIFIER
from routing.engine.policy import Policy
from routing.engine_inputs import pool_of
from routing.gateway import cascade as gateway_cascade
from routing.models import ResponseText
from routing.models.reading import Ending
from routing.process import spare_calls
from tests.support.chat import TOOLS, text_in, user
from tests.support.console import text_of
from tests.support.making import make_model
from tests.support.protocols import ALL, ask
from tests.support.provider import Gate, after, envelope, fails, says, sends
from tests.support.waiting import eventually

SMALL_USD, LARGE_USD = (100 * 0.15 + 10 * 0.6) / 1e6, (100 * 3 + 10 * 12) / 1e6
SMALL, LARGE, TWIN = range(3)


@pytest.fixture
def plan(unpinned, task, provider, monkeypatch):
    """Small drafts every request. The test says what is called beside it, and whose reply the review wants."""
    plan = {"aid": NOBODY, "deliver": LARGE, "may_replace": True}
    chances, drafting = Policy._chances, planning.Planning.drafting

    def on_small(self, picks, cost, explore):
        return np.where(np.isfinite(cost[:, :1]), np.eye(cost.shape[1])[SMALL], chances(self, picks, cost, explore))

    def as_planned(self, model, *rest):
        made, trying = drafting(self, model, *rest)
        made.aid[:], made.may_replace[:], made.judged[:] = plan["aid"], plan["may_replace"], True
        return made, trying

    def as_scripted(drafting, drafts):
        return replace(review(drafting, drafts), model=np.array([plan["deliver"]]), rival=np.array([LARGE]))

    monkeypatch.setattr(Policy, "_chances", on_small)
    monkeypatch.setattr(planning.Planning, "drafting", as_planned)
    monkeypatch.setattr(gateway_cascade, "review", as_scripted)
    provider.usual.update(small=says("A draft. Answer: 4"), large=says("Better. Answer: 5"), twin=says("Answer: 4"))
    task.models.add(make_model("twin", 0.15, base_url=provider.url))
    unpinned.edit(task, cascade=True, store_text="all", answer_pattern=r"Answer: (\d)")
    return plan


def content(reply):
    return reply.choices[0].message.content


def usage_of(task):
    settle()
    return window_totals([task], clock.now())[task.pk].usage


def test_a_replaced_draft_is_paid_for_and_is_no_answer(plan, unpinned, task, large, admin_client):
    assert (content(unpinned()), unpinned.served_by) == ("Better. Answer: 5", "large")
    assert (unpinned.outcome.reading.ending, unpinned.outcome.failed_models) == (Ending.REPLACED, [])
    usage = usage_of(task)
    assert [usage.sum(name) for name in ("requests", "answered", "drafted", "replaced", "errors")] == [1, 1, 1, 1, 0]
    assert usage.sum("cost_usd") == pytest.approx(SMALL_USD + LARGE_USD)
    assert usage.sum("safe_cost_usd") == pytest.approx(LARGE_USD)
    page = text_of(admin_client.get(f"/decisions/{unpinned.decision}/"))
    assert all(said in page for said in ("The draft of small was replaced", "A draft. Answer: 4", "10 tokens"))
    assert "best value for a draft that could be replaced" in page
    assert "large replaced a draft of small" in text_of(admin_client.get("/decisions/"))
    page = text_of(admin_client.get("/tasks/support/"))
    assert "Drafts replaced 100.0%" in page
    assert "100% of the latest routed requests went first to models other than large" in page


def test_a_kept_draft_costs_one_call(plan, unpinned, provider):
    plan["deliver"] = SMALL
    assert (content(unpinned()), provider.models_called) == ("A draft. Answer: 4", ["small"])
    assert unpinned.outcome.reading.ending == Ending.KEPT


def test_a_draft_is_kept_although_its_model_was_edited_meanwhile(plan, unpinned, api, provider, small):
    plan["deliver"] = SMALL
    provider.script("small", after(gate := Gate(), says("Held.")))
    with ThreadPoolExecutor() as threads:
        held = threads.submit(api.post, "/v1/chat/completions", json={"model": "support", "messages": [user()]})
        eventually(lambda: provider.calls)
        unpinned.edit(small, timeout_s=99)
        unpinned()
        gate.set()
    assert held.result().json()["choices"][0]["message"]["content"] == "Held."
    assert provider.models_called == ["small", "small"]


@pytest.mark.parametrize("stream", [False, True])
def test_the_draft_is_delivered_if_the_second_call_fails(plan, unpinned, provider, task, stream):
    unpinned.edit(task, cascade_streams=True)
    provider.usual["large"] = fails(500)
    reply = unpinned(stream=stream)
    assert ((text_in if stream else content)(reply), unpinned.served_by) == ("A draft. Answer: 4", "small")
    assert (unpinned.outcome.reading.ending, unpinned.outcome.delivered) == (Ending.UNREPLACED, True)


def test_a_failed_lead_falls_back(plan, unpinned, provider):
    provider.usual["small"] = fails(500)
    assert content(unpinned()) == "Better. Answer: 5"
    assert unpinned.outcome.reading is None


def test_a_stream_is_held_back_only_if_the_operator_allows_it(plan, unpinned, task):
    assert text_in(unpinned(stream=True)) == "A draft. Answer: 4"
    unpinned.edit(task, cascade_streams=True)
    assert (text_in(unpinned(stream=True)), unpinned.served_by) == ("Better. Answer: 5", "large")


@pytest.mark.parametrize("fields", [{"tools": TOOLS}, {"web_search_options": {}}, {"n": 2}], ids=str)
def test_what_may_be_a_step_or_acts_is_never_drafted_twice(plan, unpinned, provider, fields):
    plan["aid"] = TWIN
    unpinned(**fields)
    assert provider.models_called == ["small"]
    assert "logprobs" not in provider.calls[0].body


def test_a_pinned_task_does_not_cascade(plan, unpinned, provider, task, small):
    unpinned.edit(task, pinned_model=small)
    unpinned()
    assert provider.models_called == ["small"]


@pytest.mark.parametrize("protocol", ALL)
def test_each_protocol_cascades(plan, unpinned, api, provider, small, large, protocol):
    for model in (small, large):
        unpinned.edit(model, protocols=ALL)
    assert "Better" in ask(api, protocol).text
    assert provider.models_called == ["small", "large"]


@pytest.mark.parametrize(("twin_says", "agree"), [("So, Answer: 4", 1), ("Answer: 7", 0)])
def test_two_drafts_agree_by_their_final_answer(plan, unpinned, provider, task, twin_says, agree):
    plan |= {"aid": TWIN, "deliver": TWIN}
    provider.usual["twin"] = says(twin_says)
    assert (content(unpinned()), unpinned.outcome.reading.agree) == (twin_says, agree)
    assert usage_of(task).sum("cost_usd") == pytest.approx(2 * SMALL_USD)


def test_a_slow_partner_is_not_waited_for(plan, unpinned, provider, monkeypatch):
    monkeypatch.setattr(gateway_cascade, "PARTNER_WAIT_S", 0.05)
    plan |= {"aid": TWIN, "deliver": SMALL}
    provider.usual["twin"] = after(Gate())
    assert content(unpinned()) == "A draft. Answer: 4"
    assert unpinned.outcome.reading.partner.model_id == 0


@pytest.mark.parametrize("asked", [False, True])
def test_confidence_is_the_answers_and_the_client_sees_it_only_if_it_asked(plan, unpinned, provider, asked):
    plan["deliver"] = SMALL
    tokens = [{"token": token, "logprob": value} for token, value in (("Hm. ", -3), ("Answer: ", -1), ("4", -0.25))]
    choice = {"message": {"content": "Hm. Answer: 4"}, "logprobs": {"content": tokens}, "finish_reason": "length"}
    provider.usual["small"] = sends(envelope([choice], "chat.completion"))
    assert (unpinned(logprobs=asked).choices[0].logprobs is not None) == asked
    lead = unpinned.outcome.reading.lead
    assert (lead.confidence, lead.cut_off, lead.refused) == (pytest.approx(exp(-0.25)), 1, 0)


@pytest.mark.parametrize(("reply", "verdict"), [(says('{"reason": "", "satisfied": false}'), 0), (fails(500), np.nan)])
def test_a_verifier_is_priced_like_any_call_and_may_fail(plan, unpinned, provider, task, reply, verdict):
    plan |= {"aid": VERIFIER, "deliver": SMALL}
    provider.usual["checker"] = reply
    unpinned.edit(task, verifier_model=make_model("checker", 0.15, base_url=provider.url))
    unpinned()
    assert unpinned.outcome.reading.verdict == pytest.approx(verdict, nan_ok=True)
    assert usage_of(task).sum("cost_usd") == pytest.approx(SMALL_USD * (2 if verdict == 0 else 1))
    unpinned(allow="small,large")
    assert provider.models_called.count("checker") == 1


def test_a_replaced_draft_is_judged_and_teaches_without_counting(plan, unpinned, provider, task, small):
    async def referee(request, call):
        satisfied = "Better" in call.body["messages"][-1]["content"]
        return await says(json.dumps({"reason": "Read.", "satisfied": satisfied}))(request, call)

    spare_calls._memories.clear()
    provider.usual["referee"] = referee
    unpinned.edit(task, trials=False, judge_model=make_model("referee", base_url=provider.url), judge_daily_cap_usd=99)
    unpinned()
    assert unpinned.outcome
    for job in (judging.judge, run_trials):
        settle()
        job()
    assert usage_of(task).sum("audits_answered") == 1
    assert list(Trial.objects.values_list("model", "was_draft", "satisfied")) == [(small.pk, True, False)]
    log = DecisionLog(task, Progress.objects.get(task=task), pool_of(task))
    for rows, model in ((log.examples(9, word_format=2), SMALL), (log.latest(9, "all", word_format=2), LARGE)):
        assert (rows.model.tolist(), Drafts(rows.drafts).models.tolist()) == ([model], [[SMALL, NOBODY]])


def test_a_drafts_text_is_kept_only_with_the_responses(plan, unpinned, task):
    unpinned.edit(task, store_text="none")
    unpinned()
    assert unpinned.outcome.reading
    assert not ResponseText.objects.exists()


def test_a_rejected_reply_and_its_replacement_are_one_answer(plan, unpinned, task, small, admin_client):
    plan["deliver"] = SMALL
    unpinned(conversation="c")
    first = unpinned.decision
    assert unpinned.outcome
    unpinned(conversation="c", headers={"X-Slar-Replaces": first})
    assert (unpinned.served_by, unpinned.outcome.reading) == ("large", None)
    usage = usage_of(task)
    assert [usage.sum(name) for name in ("requests", "answered", "rejected", "complaints")] == [2, 1, 1, 0]
    assert (usage.sum("cost_usd"), usage.sum("safe_cost_usd")) == pytest.approx((SMALL_USD + LARGE_USD, LARGE_USD))
    assert not Settlement.objects.get(pk=first).answered
    rows = DecisionLog(task, Progress.objects.get(task=task), pool_of(task)).latest(9, "all", word_format=2)
    assert (rows.model, Drafts(rows.drafts).rejected, rows.calls, rows.output_tokens) == ([LARGE], [SMALL], [1], [10])
    assert "Rejected by the application" in text_of(admin_client.get(f"/decisions/{first}/"))
    assert "had rejected a reply" in text_of(admin_client.get(f"/decisions/{unpinned.decision}/"))


def test_the_route_api_passes_over_every_model_that_was_rejected(plan, api):
    chosen, replaces = [], {}
    for _ in range(4):
        reply = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi", **replaces}).json()
        chosen.append(reply["model"])
        replaces = {"replaces": reply["id"]}
    assert sorted(chosen[:3]) == ["large", "small", "twin"]


def test_replacing_what_is_no_decision_of_the_task_is_refused(plan, unpinned, api, provider):
    with pytest.raises(openai.NotFoundError, match="X-Slar-Replaces: this task has no decision"):
        unpinned(headers={"X-Slar-Replaces": "nonsense"})
    reply = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi", "replaces": "0" * 32})
    assert (reply.status_code, reply.json()["error"]["param"], provider.calls) == (404, "replaces", [])
