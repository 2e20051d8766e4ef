import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from feedback.alerts.job import watch
from feedback.models import Alert
from routing import clock
from routing.decide.choose import Ask, decide
from routing.log.records import write_records
from routing.log.spool import Spool, SpoolFull
from routing.log.writer import LogWriter, write_spooled
from routing.models import Decision, Outcome, ResponseText, SetAside
from routing.process.config_cache import load_config_cache


@pytest.fixture
def decisions(transactional_db, task):
    asks = [Ask(f"Question {n}", 10, [True, True], allow=[1, 2], user="é") for n in range(50)]
    live = load_config_cache().live[task.slug]
    return [each.decision for each in decide(live, asks, now=clock.now(), rng=np.random.default_rng(0))]


def test_a_bad_record_fails_alone_in_its_commit(decisions, tmp_path):
    decisions[1].input_tokens = 10**30

    async def commit_together():
        writer = LogWriter(Spool(tmp_path / "spool", max_bytes=2**20))
        results = await asyncio.gather(*(writer.commit([each]) for each in decisions[:3]), return_exceptions=True)
        await writer.close()
        return results

    assert [result is None for result in asyncio.run(commit_together())] == [True, False, True]
    assert Decision.objects.count() == 2


def test_lingering_records_wait_for_a_commit_or_a_hurry(decisions, tmp_path, monkeypatch):
    monkeypatch.setattr("routing.log.writer.LINGER_S", 3600)

    async def linger():
        writer = LogWriter(Spool(tmp_path / "spool", max_bytes=2**20))
        first = writer.commit(decisions[:1], may_linger=True)
        assert await asyncio.wait([first], timeout=0.05) == (set(), {first})
        await writer.commit(decisions[1:2])
        assert first.done()
        third = writer.commit(decisions[2:3], may_linger=True)
        writer.hurry()
        await third
        writer.commit_soon(decisions[3:4])
        await writer.close()

    asyncio.run(linger())
    assert Decision.objects.count() == 4


def test_spooled_records_outlive_their_process_and_arrive_unchanged(decisions, tmp_path):
    Spool(tmp_path / "spool", max_bytes=2**20).append(decisions)
    reopened = Spool(tmp_path / "spool", max_bytes=2**20)
    assert reopened.drain(write_spooled)
    assert not reopened.drain(write_spooled)
    stored = Decision.objects.get(pk=decisions[0].pk)
    for field in Decision._meta.concrete_fields:
        assert getattr(stored, field.attname) == getattr(decisions[0], field.attname), field.name


def test_the_spool_is_bounded(decisions, tmp_path):
    spool = Spool(tmp_path / "spool", max_bytes=200_000)
    with pytest.raises(SpoolFull):
        for _ in range(100):
            spool.append(decisions)
    assert (tmp_path / "spool").stat().st_size <= 200_000
    assert spool.drain(write_spooled)


def spoil(path, change):
    with closing(sqlite3.connect(path, isolation_level=None)) as store:
        (document,) = store.execute("SELECT records FROM commits WHERE id = 1").fetchone()
        store.execute("UPDATE commits SET records = ? WHERE id = 1", [change(document)])


def with_field(name, value):
    def change(document):
        first, *rest = json.loads(document)
        return json.dumps([first | {"fields": first["fields"] | {name: value}}, *rest])

    return change


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        (lambda document: document[:-40], 10),
        (lambda document: None, 10),
        (with_field("of_a_later_release", 1), 1),
        (with_field("created_at", "yesterday"), 1),
        (with_field("reason", None), 1),
    ],
    ids=["cut short", "empty", "unknown field", "bad value", "refused by the database"],
)
def test_a_bad_spooled_record_is_set_aside_and_the_rest_arrives(decisions, tmp_path, change, lost):
    spool = Spool(tmp_path / "spool", max_bytes=2**20)
    spool.append(decisions[:10])
    spool.append(decisions[10:])
    spoil(tmp_path / "spool", change)
    assert spool.drain(write_spooled)
    assert not spool.drain(write_spooled)
    assert Decision.objects.count() == 50 - lost
    assert [path.stem for path in (tmp_path / "set-aside").iterdir()] == [SetAside.objects.get().pk.hex]
    watch()
    assert str(tmp_path / "set-aside") in Alert.objects.open().get(kind="set_aside").text


def test_a_corrupt_spool_is_set_aside_and_takes_records_again(decisions, tmp_path):
    (tmp_path / "spool").write_bytes(b"no database " * 1000)
    spool = Spool(tmp_path / "spool", max_bytes=2**20)
    spool.drain(write_spooled)
    spool.append(decisions)
    spool.drain(write_spooled)
    assert (Decision.objects.count(), SetAside.objects.count()) == (50, 1)


@pytest.mark.parametrize("together", [False, True])
def test_an_older_outcome_from_a_spool_leaves_the_newer_one(decisions, task, together):
    def report(tokens, at):
        about = {"decision_id": decisions[0].pk}
        text = ResponseText(task_id=task.pk, created_at=at, text=f"{tokens} tokens", **about)
        return [Outcome(reported_at=at, input_tokens=1, output_tokens=tokens, **about), text]

    now = clock.now().replace(microsecond=0)
    newer, older = report(2, now + timedelta(microseconds=1)), report(1, now)
    for records in [newer + older] if together else [newer, older]:
        write_records(records)
    assert (Outcome.objects.get().output_tokens, ResponseText.objects.get().text) == (2, "2 tokens")
