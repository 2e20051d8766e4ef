import numpy as np
import pytest

from feedback.learning import job as learning
from feedback.learning.job import LearningFailed, learn
from feedback.learning.training_log import DecisionLog
from feedback.models import Progress
from feedback.settling.settle import settle
from routing.engine.words import WORD_FORMAT
from routing.models import Predictor, Snapshot
from tests.support.making import edit, later, make_decisions, make_task, review


def test_a_snapshot_is_published_only_when_there_is_news(task):
    versions = []
    for news in (bool, bool, lambda: make_decisions(task, 5), lambda: edit(task, target=0.8), bool):
        news()
        settle()
        learn()
        versions.append(Snapshot.objects.get().version)
    assert versions == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("small_satisfies", [True, False])
def test_traffic_goes_to_the_cheapest_model_that_satisfies(task, small, large, small_satisfies):
    edit(task, audit_rate=0.5, feedback_wait_s=0)
    for seed in range(10):
        decisions = make_decisions(task, 100, seed=seed)
        review([each for each in decisions if each.model_id == large.pk], True)
        review([each for each in decisions if each.model_id == small.pk], small_satisfies)
        settle()
        learn()
    share = np.mean([each.model_id == small.pk for each in make_decisions(task, 200)])
    assert share > 0.8 if small_satisfies else share < 0.35
    assert Predictor.objects.count() > 1
    assert Predictor.objects.exclude(arrays=None).get() == Snapshot.objects.get().predictor


def test_without_audits_the_safe_model_takes_over_after_the_trial(task, large):
    make_decisions(task, 600)
    settle(now=later(hours=1))
    learn()
    assert np.mean([each.model_id == large.pk for each in make_decisions(task, 500)]) > 0.92


def test_a_changed_upstream_model_leaves_its_old_answers_out_of_training(task, small):
    edit(task, pinned_model=small)
    make_decisions(task, 3)
    edit(small, upstream_model="small-2")
    make_decisions(task, 2)
    settle()
    assert DecisionLog(task, Progress.objects.get(), [small]).latest(
        10, "all", word_format=WORD_FORMAT
    ).model.tolist() == [
        -1,
        -1,
        -1,
        0,
        0,
    ]


def test_one_tasks_fault_is_reported_and_stalls_no_other(task, small, monkeypatch):
    other, update = make_task("other", [small], target=0.5), learning.update

    def fails_for_support(previous, terms, **inputs):
        return update(previous, terms, **inputs) if terms.target == other.target else 1 / 0

    monkeypatch.setattr(learning, "update", fails_for_support)
    with pytest.raises(LearningFailed, match="support"):
        learn()
    assert Snapshot.objects.get().task == other
