import asyncio

import numpy as np
import pytest

from routing import clock
from routing.decide.choose import Ask, decide
from routing.log.records import write_records
from routing.log.spool import Spool, SpoolFull
from routing.log.writer import LogWriter
from routing.models import Decision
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


def test_spooled_records_outlive_their_process_and_arrive_unchanged(decisions, tmp_path):
    Spool(tmp_path / "spool", max_bytes=2**20).append(decisions)
    reopened = Spool(tmp_path / "spool", max_bytes=2**20)
    assert reopened.drain(write_records)
    assert not reopened.drain(write_records)
    stored = Decision.objects.get(pk=decisions[0].pk)
    for field in Decision._meta.concrete_fields:
        assert getattr(stored, field.attname) == getattr(decisions[0], field.attname), field.name


def test_the_spool_is_bounded(decisions, tmp_path):
    spool = Spool(tmp_path / "spool", max_bytes=200_000)
    with pytest.raises(SpoolFull):
        for _ in range(100):
            spool.append(decisions)
    assert (tmp_path / "spool").stat().st_size <= 200_000
    assert spool.drain(write_records)
