"""Whole runs on a made-up pool, whose signals are worth what the test says."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from routing.engine import predictor_file
from routing.engine.cascade.preview import Answered, preview
from routing.engine.cascade.signals import SIGNALS
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Requests
from routing.replay.scenario import Change, Check, Scenario, Verifier
from routing.replay.simulation import simulate
from tests.support.cascading import POOL, signalled

REQUESTS, LATE = 10_000, slice(5_000, None)


def run_of(workload, **scenario):
    return simulate(workload, requests=REQUESTS, scenario=Scenario(update_every=400, **scenario))


@cache
def routed_alone():
    return run_of(signalled(cascade=False))


def verifier(catches_bad, rejects_good):
    return Verifier(catches_bad=catches_bad, rejects_good=rejects_good, input_usd_per_mtok=0.1, output_usd_per_mtok=0.4)


@pytest.mark.parametrize(
    ("signal", "scenario"),
    [({"length": 2}, {}), ({"confidence": 2}, {}), ({"agreement": True}, {}), ({}, {"verifier": verifier(0.9, 0.05)})],
    ids=["length", "confidence", "agreement", "verifier"],
)
def test_a_true_signal_lowers_the_bill_and_keeps_the_target(signal, scenario):
    run = run_of(signalled(**signal), **scenario)
    assert run.cost[LATE].mean() < 0.85 * routed_alone().cost[LATE].mean()
    assert run.satisfaction > 0.77
    assert run.assessment.low < run.satisfaction < run.assessment.high
    assert not any(step.divergences for step in run.timeline)


def test_signals_that_are_noise_are_dropped():
    # With chances for scores. A repeated trace's own luck would be a true signal.
    workload = signalled(confidence=0)
    workload = replace(workload, trace=replace(workload.trace, scores=POOL.trace.scores))
    run = run_of(workload, verifier=verifier(0.3, 0.3))
    stages = run.state.learner.reader.stages
    assert not any(stages.trusted[:, 0, SIGNALS[name]].any() for name in ("length", "confidence", "verifier"))
    assert not run.replaced[LATE].any()
    assert 0 < run.verified.mean() < 0.08
    assert run.calls.sum() < 1.08 * REQUESTS


def test_without_a_cascade_each_request_has_one_call():
    run = routed_alone()
    assert (run.calls.sum(axis=1) == 1).all()
    assert run.state.learner.reader is None


def test_every_call_is_paid_for_and_only_the_delivered_reply_counts():
    workload = signalled(agreement=True, trials=True)
    run = run_of(workload)
    assert run.cost == pytest.approx((run.calls * workload.cost[run.row]).sum(axis=1))
    assert (run.score == workload.trace.scores[run.row, run.model]).all()
    assert run.assessment.answers == REQUESTS
    judged_drafts = run.judged & (run.calls > 0) & (run.model[:, None] != np.arange(3))
    assert judged_drafts.any()
    assert not (run.tried & (run.calls > 0)).any()


@pytest.mark.parametrize("cascade", [True, False])
def test_the_router_learns_to_lean_on_the_applications_check(cascade):
    run = run_of(signalled(cascade=cascade), check=Check(catches_bad=0.9, rejects_good=0.02))
    assert run.cost[LATE].mean() < 0.6 * routed_alone().cost[LATE].mean()
    assert run.satisfaction > 0.77
    assert run.assessment.answers == REQUESTS
    assert (run.calls[run.replaced].astype(bool).sum(axis=1) >= 2).all()


def test_a_cascade_survives_its_drafter_leaving():
    run = run_of(signalled(confidence=2), change=[Change(at=6_000, leaves=True)])
    assert run.score[6_000:].mean() > 0.76
    assert run.replaced[8_000:].any()


def test_a_drafter_that_goes_bad_is_named_soon():
    scenario = Scenario(change=[Change(at=3_000, loses_points=40)])
    run = simulate(signalled(confidence=2), requests=3_600, scenario=scenario)
    assert [each.model_key for each in run.timeline[-1].divergences] == [f"m{run.calls[:3_000].sum(axis=0).argmax()}"]
    assert not run.timeline[29].divergences


def test_a_reader_is_stored_whole():
    learner = run_of(signalled(agreement=True), check=Check(catches_bad=0.2)).state.learner
    stored = predictor_file.from_bytes(predictor_file.to_bytes(learner)).reader
    for kept, read in ((learner.reader, stored), (learner.reader.stages, stored.stages)):
        assert all(np.array_equal(each, getattr(read, name)) for name, each in vars(kept).items() if name != "stages")


@pytest.mark.parametrize("strength", [0, 2])
def test_examples_tell_whether_a_cascade_would_save(strength):
    workload, state = signalled(confidence=strength), routed_alone().state
    trace = workload.trace
    forecast = Forecaster(workload.terms, state.learner).forecast(
        Requests(workload.words, trace.input_tokens, trace.repeated)
    )
    answered = Answered(trace.scores, workload.cost, trace.tokens[1], trace.confidence, trace.same_as)
    found = preview(answered, forecast, state.steering.price)
    assert (found.low > 0) == bool(strength)
    assert found.signal == "confidence" or not strength
