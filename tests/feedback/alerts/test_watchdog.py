"""A real web process, and no Celery."""

from datetime import timedelta

import pytest
from django.db import connection, transaction

from feedback.alerts import watchdog
from feedback.alerts.conditions.stall import WORK, stall
from feedback.models import Job
from feedback.upkeep.heartbeat import sum_up_jobs
from routing import clock
from routing.clock import move_clock
from routing.ids import new_id
from routing.log.database_threads import StoreUnavailable
from routing.models import Unlogged
from tests.support.alerting import open_kinds
from tests.support.making import later, make_decisions
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def quick(monkeypatch, settings, webhook):
    monkeypatch.setattr(watchdog, "EVERY_S", 0.01)
    monkeypatch.setattr(watchdog, "LEFT_TO_WORKERS", timedelta(0))
    settings.ALERT_URLS = webhook.url


@pytest.fixture
def pass_time(monkeypatch):
    """Moves the clock, and returns once the watchdog has had a whole look at the new time."""
    looks, look = [], watchdog.Watchdog.look

    async def counted(self):
        await look(self)
        looks.append(1)

    def passing(seconds):
        move_clock(later(seconds=seconds))
        enough = len(looks) + 2
        eventually(lambda: len(looks) >= enough)

    monkeypatch.setattr(watchdog.Watchdog, "look", counted)
    return passing


def run_jobs():
    sum_up_jobs(WORK)


def test_a_stall_is_noticed_delivered_and_resolved_without_celery(web, webhook, pass_time):
    pass_time(10)
    assert open_kinds() == []
    for _ in range(4):
        pass_time(15)
    assert eventually(lambda: webhook.titles) == ["[Critical] Learning has stalled"]
    for _ in range(4):
        run_jobs()
        pass_time(15)
    eventually(lambda: webhook.titles[1:] == ["[Resolved] Learning has stalled"])


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite has one writer")
def test_a_stall_is_told_even_while_a_hung_worker_holds_the_write_lock(web, webhook, pass_time, monkeypatch):
    monkeypatch.setattr(watchdog, "QUERY_TIMEOUT_S", 0.2)
    with transaction.atomic():

        def told():
            pass_time(15)
            return webhook.titles

        assert eventually(told) == ["[Critical] Learning has stalled"]


def test_waking_from_sleep_is_no_stall(web, pass_time):
    run_jobs()
    pass_time(3600)
    assert open_kinds() == []


def test_workers_that_fall_far_behind_are_a_stall(task):
    make_decisions(task, 1, at=later(minutes=-6))
    run_jobs()
    (found,) = stall(clock.now(), is_open=False)
    assert "fallen behind" in found.text


def test_a_jobs_error_stays_out_of_an_alert_that_every_key_reads(db):
    run_jobs()
    Job.objects.filter(name="learn").update(succeeded_at=later(minutes=-2), error="LearningFailed: secret-task")
    (found,) = stall(clock.now(), is_open=False)
    assert "The last run failed" in found.text
    assert "secret-task" not in found.text


def test_the_environments_urls_hear_of_trouble_while_the_database_is_away(web, task, webhook, pass_time, monkeypatch):
    async def away(*_, **__):
        raise StoreUnavailable

    web.refresh()
    webhook.status = 500
    with monkeypatch.context() as outage:
        outage.setattr(watchdog.DatabaseThreads, "run", away)
        pass_time(0)
        now = clock.now()
        web.runtime.unlogged[task.pk] = Unlogged(new_id(now), task.pk, first_at=now, last_at=now, requests=42)
        eventually(lambda: len(webhook.received) > 1)
        webhook.status = 200
        pass_time(70)
        eventually(lambda: webhook.titles[-1] == "[Critical] Learning has stalled")
    assert "42 requests" in webhook.received[0]["message"]
    eventually(lambda: "[Resolved] support: requests are going unlogged" in webhook.titles)
