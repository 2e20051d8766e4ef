"""A predictor that learned on another format of word counts routes as before until the new one has taught as much."""

from dataclasses import replace

import numpy as np

from feedback.learning.job import learn
from feedback.settling.settle import settle
from routing import clock
from routing.decide.choose import Ask, decide
from routing.engine import predictor_file
from routing.engine.words import WORD_FORMAT, count_words
from routing.log.records import write_records
from routing.models import Predictor, Snapshot
from routing.process.config_cache import load_config_cache
from routing.prompts.messages import Message, transcript
from tests.support.making import edit, review
from tests.support.synthetic import EASY, HARD

SYSTEM = Message("system", "You are the assistant of a shop. Be brief and polite, and never promise a refund. " * 3)


def test_an_old_task_tells_easy_from_hard_all_through_its_relearning(task, small):
    edit(task, audit_rate=1, feedback_wait_s=0, pinned_model=small)
    rng = np.random.default_rng(0)

    def traffic(*, old):
        """Returns how much better it predicted the small model on easy questions than on hard ones."""
        easy = np.arange(200) % 2 == 0
        questions = [" ".join(rng.choice((EASY if each else HARD).split(), 6)) for each in easy]
        whole = [[SYSTEM, Message("user", each)] for each in questions]
        asks = [
            Ask(transcript(m) if old else q, 100, [True, True], messages=m)
            for q, m in zip(questions, whole, strict=True)
        ]
        decisions = [
            each.decision for each in decide(load_config_cache().live["support"], asks, now=clock.now(), rng=rng)
        ]
        write_records(decisions)
        happy = rng.random(200) < np.where(easy, 0.95, 0.4)
        for verdict in (True, False):
            review([each for each, was in zip(decisions, happy, strict=True) if was == verdict], verdict)
        settle()
        learn()
        predicted = np.array([each.candidates[0].predicted for each in decisions])
        assert all(each.word_counts == count_words(ask.text) for each, ask in zip(decisions, asks, strict=True))
        return predicted[easy].mean() - predicted[~easy].mean()

    def learner():
        return predictor_file.from_bytes(bytes(Snapshot.objects.get().predictor.arrays))

    before = [traffic(old=True) for _ in range(5)][-1]
    task.decisions.update(word_format=1)
    Predictor.objects.exclude(arrays=None).update(arrays=predictor_file.to_bytes(replace(learner(), word_format=1)))
    gaps, formats = zip(*[(traffic(old=False), learner().word_format) for _ in range(14)], strict=True)
    assert (formats[0], formats[-1]) == (1, WORD_FORMAT)
    assert min(gaps) > 0.9 * before > 0.35
