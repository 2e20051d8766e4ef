from random import Random

import numpy as np
import pytest

from feedback.intake.record import new_feedback
from feedback.learning.training_log import DecisionLog
from feedback.models import Cut, Progress, Settlement, Signal
from feedback.rollups.buckets import SPANS
from feedback.rollups.read import read_runs, window_totals
from feedback.settling import settle as settling
from feedback.settling.facts import facts_of
from feedback.settling.settle import settle, settle_task
from feedback.settling.tallying import columns_for, evidence_of, usage_of
from feedback.settling.user_cap import RATINGS_PER_DAY
from routing import clock
from routing.engine.labels import Labels
from routing.log.records import write_records
from routing.models import ApiKey, KeySpend, Outcome, Unsettled
from tests.support.making import edit, later, make_decisions, make_task, rate, review


def window(task):
    return window_totals([task], clock.now())[task.pk]


def report(decisions, **fields):
    fields = {"input_tokens": 10, "output_tokens": 20, "cost_usd": 0.01} | fields
    write_records([Outcome(decision_id=each.id, reported_at=clock.now(), **fields) for each in decisions])


def test_silence_is_evidence_only_after_the_wait(task):
    make_decisions(task, 100)
    settle()
    waiting = window(task)
    assert waiting.usage.sum("waited") == 0
    assert waiting.evidence["guess"].sum() == pytest.approx(waiting.usage.sum("predicted"))
    settle(now=later(seconds=task.feedback_wait_s + 2))
    assert window(task).usage.sum("waited") == 100
    assert not Unsettled.objects.exists()


def test_feedback_that_is_repeated_and_then_withdrawn_leaves_no_trace(task):
    decisions = make_decisions(task, 100)
    settle()
    before = window(task).evidence.total().values
    for signal in ("thumbs_down", "thumbs_down", "ticket"):
        rate(decisions, signal)
        settle()
        assert window(task).usage.sum("complaints") == 100
    rate(decisions, "withdrawn")
    settle()
    assert window(task).evidence.total().values == pytest.approx(before, abs=1e-9)


def test_after_any_news_every_cut_and_span_equals_the_log(task, small):
    edit(task, audit_rate=0.5, rollout=0.7, feedback_wait_s=3600)
    rng = Random(3)
    decisions = [each for hours in range(6) for each in make_decisions(task, 40, at=later(hours=-hours), seed=hours)]
    news = [
        lambda some: rate(some, rng.choice(["thumbs_up", "thumbs_down", "withdrawn"])),
        lambda some: review(some, rng.random() < 0.5, rng.choice(["reviewer", "judge"])),
        lambda some: report(some, failed=rng.random() < 0.3, latency_ms=rng.uniform(50, 5000)),
    ]
    for _ in range(15):
        rng.choice(news)(rng.sample(decisions, 60))
        settle()
    settled = Settlement.objects.in_bulk()
    columns = columns_for([(facts, settled[facts.id]) for facts in facts_of(settled)])
    for cut in (Cut.MODEL, Cut.SAFE_MODEL, Cut.DIFFICULTY, Cut.PREDICTED):
        for span in SPANS[cut]:
            totals = read_runs([task], [(span, 0, 2**40)], cut=cut, to_date=True)[task.pk]
            totals.usage["errors"][:] = 0
            assert totals.usage.total().values == pytest.approx(usage_of(columns).total().values, abs=1e-6)
            evidence = evidence_of(columns).total().values * (cut != Cut.SAFE_MODEL)
            assert totals.evidence.total().values == pytest.approx(evidence, abs=1e-6)


def test_records_that_are_written_twice_count_once(task):
    decisions = make_decisions(task, 30)
    settle()
    write_records(decisions)
    settle()
    assert window(task).usage.sum("requests") == 30


def test_of_two_workers_with_the_same_marks_only_one_commits(task, monkeypatch):
    make_decisions(task, 30)
    cap_raters = settling.cap_raters

    def overtaken(changes):
        monkeypatch.setattr(settling, "cap_raters", cap_raters)
        rate([change.facts for change in changes], "thumbs_down")
        settle()

    monkeypatch.setattr(settling, "cap_raters", overtaken)
    settle()
    usage = window(task).usage
    assert (usage.sum("requests"), usage.sum("complaints")) == (30, 30)


def test_tasks_that_settle_at_once_both_commit_and_both_charge_their_key(task, small, monkeypatch):
    other, (key, _), cap_raters = make_task("other", [small]), ApiKey.issue("shared"), settling.cap_raters
    report(make_decisions(task, 3, key_id=key.pk) + make_decisions(other, 4, key_id=key.pk))
    tries = []

    def meanwhile(changes):
        tries.append(len(changes))
        monkeypatch.setattr(settling, "cap_raters", cap_raters)
        settle_task(other.pk)
        monkeypatch.setattr(settling, "cap_raters", meanwhile)

    monkeypatch.setattr(settling, "cap_raters", meanwhile)
    settle_task(task.pk)
    assert (tries, Settlement.objects.count(), KeySpend.objects.get().cost_usd) == ([3], 7, pytest.approx(0.07))


def test_early_feedback_on_a_reference_that_two_tasks_share_counts_once(task, small):
    other = make_task("other", [small])
    write_records([new_feedback(Signal.THUMBS_DOWN, at=clock.now(), reference="ticket")])
    settle()
    make_decisions(task, 1, reference="ticket")
    make_decisions(other, 1, reference="ticket")
    settle()
    assert [window(each).usage.sum("complaints") for each in (task, other)] == [1, 0]


def test_a_fallback_counts_against_the_model_that_failed(task, small, large):
    edit(task, pinned_model=small)
    report(make_decisions(task, 10), model_id=large.pk)
    settle()
    totals = window(task)
    by_model = {model: totals.where(totals.slice == model.pk).usage for model in (small, large)}
    assert [by_model[small].sum(column) for column in ("errors", "requests")] == [10, 0]
    assert [by_model[large].sum(column) for column in ("errors", "requests", "failed")] == [0, 10, 0]


def test_a_regenerate_is_a_complaint_about_the_answer_that_it_replaces(task):
    [first] = make_decisions(task, 1)
    [second] = make_decisions(task, 1, regenerates=first.id)
    settle()
    assert dict(Settlement.objects.values_list("pk", "rating")) == {first.id: False, second.id: None}


@pytest.mark.parametrize("rater", ["user", "conversation"])
@pytest.mark.parametrize("late", [False, True])
def test_500_complaints_from_one_rater_count_as_a_few(task, rater, late):
    edit(task, feedback_wait_s=0)
    decisions = make_decisions(task, 500, **{rater: "angry"})
    if late:
        settle()
    for start in range(0, 500, 100):
        rate(decisions[start : start + 100], "thumbs_down")
        settle()
    usage = window(task).usage
    assert (usage.sum("complaints"), usage.sum("capped")) == (RATINGS_PER_DAY, 500 - RATINGS_PER_DAY)


def test_capped_complaints_teach_nothing_while_their_wait_runs(task, small, large):
    rate(make_decisions(task, 200, user="angry"), "thumbs_down")
    settle()
    make_decisions(task, 5, user="angry")
    settle()
    rows = DecisionLog(task, Progress.objects.get(), [small, large]).latest(300, "all", word_format=None)
    labels = Labels.of(rows, listened=np.ones(len(rows), bool))
    assert (len(rows), labels.listened.sum(), labels.complaint.sum()) == (205, RATINGS_PER_DAY, RATINGS_PER_DAY)
