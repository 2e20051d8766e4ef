import asyncio
import re
import signal
from collections import Counter
from io import StringIO
from threading import Timer

import pytest
from django.core.management import CommandError, call_command

from feedback.examples import caller
from feedback.examples.summary import summary_of
from feedback.models import Example, PaidReply
from feedback.reporting.sla_report import reports_for
from feedback.upkeep.rebuild import rebuild
from routing.engine.costs import Tokens
from routing.models import LanguageModel
from tests.support.console import audits
from tests.support.evaluating import connect, questions, script_pool
from tests.support.making import edit, later
from tests.support.provider import USAGE, Gate, after, envelope, fails, says, sends
from tests.support.waiting import eventually

CONFIGURATION = """
[models.small]
input_usd_per_mtok = 0.1
output_usd_per_mtok = 0.4
base_url = "{url}"
[models.large]
input_usd_per_mtok = 3
output_usd_per_mtok = 12
base_url = "{url}"
[models.referee]
input_usd_per_mtok = 1
output_usd_per_mtok = 4
base_url = "{url}"
[tasks.support]
models = ["small", "large"]
target = 0.75
judge_model = "referee"
"""


@pytest.fixture
def evaluates(transactional_db, task, provider, tmp_path, monkeypatch):
    connect(task, provider)
    monkeypatch.setattr(caller, "PAUSES_S", (0.01, 0.01))

    def run(count, *options):
        (path := tmp_path / "prompts.txt").write_text(questions(count))
        call_command("evaluate", str(path), "--task", "support", *options, stdout=(out := StringIO()))
        return out.getvalue()

    return run


def mean_scores(task):
    return {each.model.name: each.score and each.score.mean for each in summary_of(task).models}


def test_the_pool_answers_the_judge_scores_and_a_second_run_pays_nothing(evaluates, task, provider):
    said = evaluates(40)
    assert mean_scores(task) == {"small": 0.5, "large": 1}
    assert said.index("Estimate") < said.index("Spent") and "80 of the 80 scores are model-labelled" in said
    assert "Spent $0 " in evaluates(40)
    assert Counter(provider.models_called) == {"small": 40, "large": 40, "referee": 80}
    assert Example.objects.count() == 80


def test_its_calls_are_billed_to_their_models_and_set_against_the_saving(evaluates, task):
    evaluates(4)
    audits(task, 1)
    rebuild(task)
    (report,) = reports_for([task], later(days=-1), later(days=1))
    paid = {model.name: model.prices.usd(Tokens(100, 10)) for model in LanguageModel.objects.all()}
    calls = {"small": 4, "large": 4, "referee": 8}
    billed = {line.name: line.evaluation_usd for line in report.models}
    assert billed == pytest.approx({name: count * paid[name] for name, count in calls.items()})
    assert report.saving.usd == pytest.approx(-sum(billed.values()))


def test_replies_with_the_same_final_answer_share_a_verdict(evaluates, task, provider):
    edit(task, answer_pattern="Right|Wrong")
    evaluates(10)
    assert provider.models_called.count("referee") == 15
    assert mean_scores(task) == {"small": 0.5, "large": 1}


def test_another_rubric_has_the_kept_replies_judged_again(evaluates, task, provider):
    evaluates(3)
    edit(task, judge_rubric="Be strict.")
    evaluates(3)
    assert Counter(provider.models_called) == {"small": 3, "large": 3, "referee": 12}


def test_a_task_that_stores_no_text_keeps_no_scored_reply(evaluates, task):
    edit(task, store_text="none")
    evaluates(2)
    assert list(PaidReply.objects.values_list("text", flat=True)) == [None] * 4


def test_nothing_is_called_in_a_dry_run_above_the_cap_or_without_a_place_for_the_results(evaluates, provider, tmp_path):
    assert "Estimate: About $" in evaluates(40, "--dry-run")
    with pytest.raises(CommandError, match="above the cap"):
        evaluates(40, "--max-usd", "0.01")
    with pytest.raises(CommandError, match="One reply and its verdict can cost"):
        evaluates(1, "--max-usd", "0.01")
    for out in ("missing/results.jsonl", "prompts.txt"):
        with pytest.raises(CommandError, match="Nothing was spent"):
            evaluates(40, "--out", str(tmp_path / out))
    assert provider.calls == []


def test_the_cap_that_a_refusal_asks_for_is_enough(evaluates):
    with pytest.raises(CommandError) as refusal:
        evaluates(1, "--max-usd", "0.01")
    asked = float(re.search(r"\$([\d.]+)", str(refusal.value))[1])
    assert "Scored 2 of 2" in evaluates(1, "--max-usd", str(1.02 * asked))


def test_a_task_without_a_judge_is_told_so(evaluates, task):
    edit(task, judge_model=None)
    with pytest.raises(CommandError, match="has no judge"):
        evaluates(1)


def test_the_cap_holds_when_replies_are_far_longer_than_estimated(evaluates, provider):
    provider.usual["large"] = says("Right", usage={"prompt_tokens": 100, "completion_tokens": 4096})
    with pytest.raises(CommandError, match="not finished"):
        evaluates(40, "--max-usd", "0.5")
    prices = {model.name: model.prices for model in LanguageModel.objects.all()}
    spent = sum(prices[name].usd(Tokens(100, 4096 if name == "large" else 10)) for name in provider.models_called)
    assert 0.4 < spent <= 0.5
    assert PaidReply.objects.filter(model__name="large").count() == provider.models_called.count("large")
    assert Example.objects.exists()


def test_replies_that_come_before_any_verdict_leave_room_under_the_cap_to_score_them(evaluates, provider):
    provider.usual["large"] = says("Right", usage={"prompt_tokens": 100, "completion_tokens": 4096})
    provider.usual["small"] = after(gate := Gate(), says("Right"))  # A prompt is scored once it has all its replies.
    Timer(1, gate.set).start()
    with pytest.raises(CommandError, match="not finished"):
        evaluates(16, "--max-usd", "0.5")
    assert Example.objects.filter(model__name="large").count() == provider.models_called.count("large") > 0


def test_a_failed_call_is_no_score_and_one_that_may_pass_is_tried_again(evaluates, task, provider):
    provider.script("large", fails(429))
    provider.script("small", fails(400, "Not this one."))
    provider.script("referee", says("I cannot say."))
    said = evaluates(6)
    assert "Scored 10 of 12" in said and "Not this one" in said and "held no verdict" in said
    assert mean_scores(task)["large"] == 1
    provider.calls.clear()
    assert "Scored 12 of 12" in evaluates(6)
    assert Counter(provider.models_called) == {"small": 1, "referee": 2}


def test_a_broken_judge_stops_the_spending(evaluates, provider):
    provider.usual["referee"] = fails(401)
    with pytest.raises(CommandError, match="not finished"):
        evaluates(200)
    assert provider.models_called.count("large") < 40 and not Example.objects.exists()


def test_a_reply_that_was_cut_off_is_reported_and_asked_again_under_a_higher_limit(evaluates, provider):
    choice = {"message": {"role": "assistant", "content": "Rig"}, "finish_reason": "length"}
    provider.script("large", sends(envelope([choice], "chat.completion", usage=USAGE)))
    assert "cut off at 10 tokens" in evaluates(2, "--max-tokens", "10")
    assert "cut off" not in evaluates(2)
    assert provider.models_called.count("large") == 3


def test_calls_overlap_and_leave_half_of_a_models_limit_to_users(evaluates, provider):
    edit(LanguageModel.objects.get(name="large"), max_concurrency=6)
    open_calls, peaks = set(), []

    async def slow(request, call):
        open_calls.add(id(call))
        peaks.append(len(open_calls))
        await asyncio.sleep(0.2)
        open_calls.remove(id(call))
        return await says("Right")(request, call)

    provider.usual["large"] = slow
    evaluates(9)
    assert max(peaks) == 3


@pytest.mark.parametrize(("stop", "status", "lost"), [(signal.SIGINT, 130, 0), (signal.SIGKILL, -9, 8)])
def test_it_goes_on_after_a_stop_and_writes_what_replay_and_import_read(installation, provider, stop, status, lost):
    """A kill loses the calls under way, and Ctrl-C none."""
    script_pool(provider)
    installation.apply(CONFIGURATION.format(url=provider.url))
    (installation.folder / "prompts.txt").write_text(questions(40))
    provider.script("large", *[says("Right, at length")] * 10, *[after(gate := Gate(), says("Right, at length"))] * 8)
    command = ("evaluate", "prompts.txt", "--task", "support", "--out", "results.jsonl")
    process = installation.start(*command)
    # Each of the 16 workers then waits for "large", and 10 prompts are done.
    eventually(lambda: Counter(provider.models_called) == {"small": 26, "large": 18, "referee": 20}, timeout_s=120)
    eventually(lambda: "20 of 80 replies" in process.output(), timeout_s=60)
    process.send_signal(stop)
    eventually(lambda: process.poll() is not None or "Stopping" in process.output())
    gate.set()
    assert process.wait(60) == status
    assert "Scored 80 of 80" in installation.run(*command).stdout
    assert Counter(provider.models_called) == {"small": 40, "large": 40 + lost, "referee": 80}
    assert "80 of them replaced" in installation.run("import", "results.jsonl", "--task", "support").stdout
    assert "large" in installation.run("replay", "results.jsonl", "--config", "slar.toml", "--requests", "200").stdout
