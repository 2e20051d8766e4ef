"""What happens around a request must not cost it its answer, or its place in the accounts."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from feedback.learning.job import learn
from feedback.models import Settlement
from feedback.reporting.task_status import task_statuses
from feedback.settling.settle import settle
from feedback.upkeep import retention
from routing.models import Decision, Reason, Snapshot
from tests.support.chat import tool_turn, user
from tests.support.making import later, make_decisions, rate
from tests.support.processes import redis_server
from tests.support.provider import says, tool_call
from tests.support.servers import frozen
from tests.support.waiting import eventually


@pytest.fixture
def redis(settings, tmp_path):
    with redis_server(tmp_path) as server:
        settings.REDIS_URL = server.url
        yield server


def test_a_tool_loop_stays_while_redis_is_frozen_or_stopped(redis, chat, web, provider):
    provider.usual["large"] = says(None, calls=[tool_call("call_1")])
    eventually(lambda: web.runtime.cache.reaches_redis)
    messages = [user(), *tool_turn(chat(allow="large").choices[0].message)]
    with frozen(redis):
        messages += tool_turn(chat(messages, conversation="c1").choices[0].message)
    redis.kill()
    chat(messages, conversation="c1")
    assert provider.models_called == ["large"] * 3


def test_complaints_alone_leave_a_snapshot_that_loads_and_a_corrupt_one_serves_the_safe_model(unpinned, web, task):
    rate(make_decisions(task, 200), "thumbs_down")
    settle(now=later(hours=1))
    learn(now=later(hours=1))
    web.refresh()
    decision = Decision.objects.get(pk=unpinned().id)
    assert (decision.snapshot_version, decision.reason != Reason.LEARNER_FAULT) == (1, True)
    Snapshot.objects.update(version=2, steering={"price": "NaN"})
    web.refresh()
    assert (Decision.objects.get(pk=unpinned().id).reason, unpinned.served_by) == (Reason.LEARNER_FAULT, "large")


def test_feedback_that_comes_before_its_request_is_joined(chat, api):
    assert api.post("/api/v1/feedback", json={"reference": "é-1", "signal": "thumbs_down"}).status_code == 202
    settle()
    body = {"model": "support", "messages": [user()]}
    api.post("/v1/chat/completions", json=body, headers={"X-Slar-Reference": "é-1".encode()})
    settle(), settle()
    assert Settlement.objects.get().rating is False


def test_a_cost_keeps_the_price_of_its_time(chat, small):
    chat()
    cost_usd = chat.outcome.cost_usd
    chat.edit(small, input_usd_per_mtok=99)
    settle()
    assert Settlement.objects.get().cost_usd == cost_usd


def test_usage_is_read_from_rollups_and_old_decisions_go_in_small_batches(task, settings, monkeypatch):
    make_decisions(task, 30)
    settle()
    monkeypatch.setattr(retention, "BATCH", 10)
    with CaptureQueriesContext(connection) as reading:
        assert task_statuses([task])[0].window.usage.sum("requests") == 30
    with CaptureQueriesContext(connection) as deleting:
        retention.delete_expired(now=later() + timedelta(days=settings.DECISION_DAYS + 3))
    assert not [query for query in reading if "routing_decision" in query["sql"]]
    assert sum(query["sql"].startswith('DELETE FROM "routing_decision"') for query in deleting) == 3
