import json
from datetime import timedelta

import pytest

from feedback.judge import job as judging
from feedback.judge.daily_cap import spent_today
from feedback.learning.job import learn
from feedback.learning.training_log import DecisionLog
from feedback.models import Progress, Settlement, Trial
from feedback.reporting.bill import by_model
from feedback.rollups.read import window_totals
from feedback.settling.settle import settle
from feedback.trials import job as trials
from feedback.upkeep.rebuild import rebuild
from routing import clock
from routing.engine_inputs import pool_of, state_of
from routing.models import Decision, Snapshot, TrialRequest
from routing.process import spare_calls
from tests.support.chat import TOOLS, Chat, outcome_of, text_in, tool_turn, user
from tests.support.making import edit, make_model
from tests.support.protocols import ask
from tests.support.provider import fails, says, tool_call

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}
SMALL_USD, VERDICT_USD = (1000 * 0.15 + 100 * 0.6) / 1e6, (1000 * 2 + 100 * 8) / 1e6


async def referee(request, call):
    answer = json.loads((call.body.get("messages") or call.body["input"])[-1]["content"])["answer"]
    return await says(json.dumps({"reason": "Read.", "satisfied": "wrong" not in answer}), usage=USAGE)(request, call)


@pytest.fixture
def chat(api, web, provider, task, small, large):
    """A new task with a judge, on its safe model."""
    for model in (small, large):
        edit(model, base_url=provider.url)
    provider.usual.update(referee=referee, small=says("A wrong one", usage=USAGE), large=says("Right", usage=USAGE))
    spare_calls._memories.clear()
    chat = Chat(web.url, api.secret, web.refresh)
    chat.edit(task, judge_model=make_model("referee", 2.0, base_url=provider.url), judge_daily_cap_usd=100)
    yield chat
    chat.sdk.close()


def judge_audits():
    for decision in Decision.objects.all():
        outcome_of(decision.pk)
    settle()
    judging.judge()
    settle()


def run_jobs():
    judge_audits()
    trials.run_trials()
    settle()


def test_a_trial_runs_after_the_reply_and_its_cost_is_counted_once(chat, provider, task):
    assert text_in(chat("Hi \0 there", stream=True, temperature=0.3, store=True)) == "Right"
    assert provider.models_called == ["large"]
    run_jobs()
    run_jobs()
    assert provider.models_called == ["large", "referee", "small", "referee"]
    sent = provider.calls[2].body
    assert (sent["messages"], sent["temperature"]) == ([user("Hi \0 there")], 0.3)
    assert not {"stream", "store"} & sent.keys()
    trial = Trial.objects.get()
    assert (trial.satisfied, trial.cost_usd) == (False, pytest.approx(SMALL_USD + VERDICT_USD))
    assert spent_today(task, clock.now()) == pytest.approx(SMALL_USD + 2 * VERDICT_USD)
    assert not TrialRequest.objects.exists()
    for _ in ("as settled", "as rebuilt"):
        totals = window_totals([task], clock.now())[task.pk]
        spent = [(line.name, line.calls, line.trial_usd, line.judge_usd) for line in by_model([totals])]
        assert ("small", 1, pytest.approx(SMALL_USD), 0) in spent
        assert ("referee", 2, 0, pytest.approx(2 * VERDICT_USD)) in spent
        assert totals.sla.assess().audits == 1  # The trial is no part of the SLA.
        rebuild(task)
        settle()


@pytest.mark.parametrize(("reply", "pattern"), [("Right", ""), ("So: Right", r"(Right|Left)")])
def test_the_same_answer_shares_the_verdict(chat, provider, task, reply, pattern):
    chat.edit(task, answer_pattern=pattern)
    provider.usual["small"] = says(reply, usage=USAGE)
    chat()
    run_jobs()
    assert provider.models_called == ["large", "referee", "small"]
    assert Trial.objects.values_list("satisfied", "cost_usd").get() == (True, pytest.approx(SMALL_USD))


@pytest.mark.parametrize(
    "fields",
    [
        {"web_search_options": {}},
        {"tools": [{"type": "mcp", "server_label": "shop"}]},
        {"extra_body": {"plugins": [{"id": "web"}]}},
        {"allow": "large,referee"},
        {"allow": "large,small"},
    ],
)
def test_a_request_that_acts_or_is_not_allowed_is_never_repeated(chat, provider, fields):
    chat(**fields)
    run_jobs()
    assert "small" not in provider.models_called
    assert not TrialRequest.objects.exists()


def test_a_tool_loop_is_not_tried(chat, provider):
    provider.script("large", says(None, calls=[tool_call("call_1")]))
    chat([user(), *tool_turn(chat(tools=TOOLS).choices[0].message)], tools=TOOLS)
    run_jobs()
    assert "small" not in provider.models_called
    assert not TrialRequest.objects.exists()


@pytest.mark.parametrize("waiting", [False, True])
@pytest.mark.parametrize("setting", ["trials", "rollout", "store_text", "pinned_model"])
def test_a_setting_stops_trials_and_drops_those_that_wait(chat, provider, task, large, setting, waiting):
    if waiting:
        chat()
        judge_audits()
        assert TrialRequest.objects.exists()
    chat.edit(task, **{setting: {"trials": False, "rollout": 0, "store_text": "none", "pinned_model": large}[setting]})
    chat()
    run_jobs()
    assert "small" not in provider.models_called
    assert not TrialRequest.objects.exists()


def test_erasure_takes_a_waiting_request(chat, api, provider):
    chat(user="ann")
    judge_audits()
    assert api.post("/api/v1/erasures", json={"user": "ann"}).is_success
    assert not TrialRequest.objects.exists()
    run_jobs()
    assert "small" not in provider.models_called


def test_a_request_that_waits_too_long_is_dropped(chat, provider):
    chat()
    judge_audits()
    TrialRequest.objects.update(created_at=clock.now() - timedelta(days=1))
    run_jobs()
    assert "small" not in provider.models_called
    assert not TrialRequest.objects.exists()


def test_the_daily_cap_holds(chat, provider, task):
    for _ in range(12):
        chat("word " * 800)
    judge_audits()
    edit(task, judge_daily_cap_usd=(cap := spent_today(task, clock.now()) + 3 * VERDICT_USD))
    run_jobs()
    assert spent_today(task, clock.now()) <= cap
    assert Trial.objects.filter(satisfied__isnull=False).count() <= 2


def test_a_failed_call_is_no_verdict_and_rests_the_model(chat, provider):
    provider.usual["small"] = fails(429, **{"Retry-After": "30"})
    for _ in range(10):
        chat()
    run_jobs()
    assert 1 <= provider.models_called.count("small") <= trials.ROUNDS_AT_ONCE
    assert not Trial.objects.exclude(satisfied=None, cost_usd=0).exists()


def test_trials_leave_half_of_a_model_to_users(chat, provider, small):
    edit(small, max_concurrency=2)
    open_calls = []

    async def counting(request, call):
        # Only its own: the judge may be called at the same time.
        open_calls.append(spare_calls._limits._own.open_calls[small.addresses[0].name_under(small.pk)])
        return await says()(request, call)

    provider.usual["small"] = counting
    for _ in range(6):
        chat()
    run_jobs()
    assert open_calls == [1] * 6


def test_at_rollout_0_trials_teach_the_predictor_and_touch_no_user(chat, provider, task, small):
    chat.edit(task, rollout=0, trials=True)
    provider.usual["small"] = says("Right", usage=USAGE)
    for number in range(40):
        chat(f"Question {number}")
    run_jobs()
    learn()
    assert not Settlement.objects.filter(model=small).exists()
    examples = DecisionLog(task, Progress.objects.get(), pool_of(task)).examples(100, word_format=2)
    assert (examples.judge.tolist(), set(examples.model), set(examples.output_tokens)) == ([1] * 40, {0}, {100})
    assert state_of(Snapshot.objects.get()).learner.labels[0] >= 30


@pytest.mark.parametrize(("asked_in", "judged_in"), [("messages", "responses"), ("responses", "messages")])
def test_a_trial_is_in_its_requests_protocol_and_the_judge_in_its_own(chat, api, provider, task, asked_in, judged_in):
    for model in task.models.all():
        edit(model, protocols=[asked_in])
    chat.edit(task.judge_model, protocols=[judged_in])
    ask(api, asked_in, stream=True, headers={"anthropic-beta": "new"})
    ask(api, asked_in, tools=[{"type": "web_search"}])
    run_jobs()
    (tried,) = (call for call in provider.calls if call.model == "small")
    assert (tried.protocol, "stream" in tried.body, Trial.objects.get().satisfied) == (asked_in, False, False)
    assert tried.headers.get("Anthropic-Beta") == "new" or tried.body["store"] is False
    assert {call.protocol for call in provider.calls if call.model == "referee"} == {judged_in}
