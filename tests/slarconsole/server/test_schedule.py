"""What beat sends, with the jobs run in this process."""

from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from feedback import tasks
from feedback.alerts.job import TASKS_PER_PATROL
from feedback.learning import job as learning
from feedback.leases import Run, wake
from feedback.models import Alert, Job
from feedback.upkeep.heartbeat import sum_up_jobs
from routing import clock
from routing.clock import move_clock
from routing.ids import new_id
from routing.models import Snapshot, Unlogged
from slarconsole.celery import app
from slarconsole.server import beat_scheduler
from tests.support.making import edit, later, make_decisions, make_model, make_task

ALWAYS = {"heartbeat", "retention"}


@pytest.fixture
def beat(transactional_db, monkeypatch):
    """`beat(seconds)` lets that time pass and ticks. It runs the jobs that it sends, unless their messages are lost."""
    monkeypatch.setattr(clock, "_offset_s", 0.0)
    monkeypatch.setattr(clock, "follow_database", bool)
    monkeypatch.setattr(beat_scheduler, "time", SimpleNamespace(monotonic=lambda: clock.now().timestamp()))
    schedule = beat_scheduler.Schedule()

    def tick(seconds=6, *, lost=False):
        move_clock(later(seconds=seconds))
        sent = schedule.take_due()
        for name, task_id in [] if lost else sent:
            app.tasks[name](task_id)
        return {job for job in sent if job[0] not in ALWAYS}

    return tick


def come_to_rest(beat):
    assert any(not beat() for _ in range(5))


def test_only_a_task_with_news_gets_jobs(beat, task, small):
    make_task("idle", [small])
    come_to_rest(beat)
    assert Snapshot.objects.count() == 2
    make_decisions(task, 5)
    assert [beat(), beat()] == [{("settle", task.pk)}, {("learn", task.pk), ("watch", 0)}]


def test_idle_tasks_add_no_query_and_no_message(beat, small):
    def idle_minute(prefix):
        for number in range(TASKS_PER_PATROL):
            make_task(f"{prefix}-{number}", [small])
        come_to_rest(beat)
        with CaptureQueriesContext(connection) as queries:
            assert not beat(61)
        return len(queries)

    assert idle_minute("first") == idle_minute("more")


def test_an_edit_of_a_task_or_of_its_model_is_learned_without_traffic(beat, task, small):
    make_task("other", [make_model("elsewhere")])
    come_to_rest(beat)
    for record, change in ((task, {"target": 0.8}), (small, {"input_usd_per_mtok": 0.2})):
        before = Snapshot.objects.get(task=task).version
        edit(record, **change)
        assert {job for job in beat() if job[0] == "learn"} == {("learn", task.pk)}
        assert Snapshot.objects.get(task=task).version == before + 1


def test_an_idle_task_learns_when_its_evidence_leaves_the_window_and_no_sooner(beat, task):
    edit(task, window_days=1, feedback_wait_s=0)
    make_decisions(task, 5)
    come_to_rest(beat)
    before = Snapshot.objects.get().version
    assert not beat(22 * 3600)
    assert ("learn", task.pk) in beat(3 * 3600)
    assert Snapshot.objects.get().version == before + 1


def test_a_message_is_sent_again_only_when_it_seems_lost(beat, task):
    come_to_rest(beat)
    make_decisions(task, 5)
    assert [bool(beat(6, lost=True)) for _ in range(3)] == [True, False, True]


def test_a_killed_workers_job_runs_again_and_so_does_one_with_news_meanwhile(beat, task):
    come_to_rest(beat)
    assert Run.begin("learn", task.pk) and not Run.begin("learn", task.pk)
    assert [beat(10), beat(10)] == [set(), {("learn", task.pk)}]
    Run.begin("learn", task.pk).do(lambda: wake(["learn"], [task.pk]) or later(days=1))
    assert beat() == {("learn", task.pk)}


def test_one_tasks_fault_is_reported_until_a_retry_mends_it(beat, task, small, monkeypatch):
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(learning, "update", lambda *_, **__: 1 / 0)
        tasks.learn(task.pk)
    tasks.learn(make_task("other", [small]).pk)
    sum_up_jobs(["learn"])
    assert Snapshot.objects.get().task.slug == "other"
    assert Job.objects.get(name="learn").error.startswith("support: ZeroDivisionError")
    assert Job.objects.get(name="learn").succeeded_at is None
    beat(16)
    assert (Snapshot.objects.count(), Job.objects.get(name="learn").error) == (2, "")


def test_the_patrol_reaches_every_idle_task(beat, small):
    idle = [make_task(f"task-{number}", [small]) for number in range(TASKS_PER_PATROL + 1)]
    come_to_rest(beat)
    now = clock.now()
    for each in idle:
        Unlogged.objects.create(id=new_id(now), task=each, first_at=now, last_at=now, requests=1)
    beat(15), beat(15)
    assert Alert.objects.open().count() == len(idle)
