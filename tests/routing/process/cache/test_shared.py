import asyncio

import pytest
import redis

from routing.process.cache import machine, remote
from routing.process.cache.machine import MachineCache
from routing.process.cache.shared import SharedCache
from tests.support.processes import redis_server
from tests.support.servers import frozen


@pytest.fixture
def server(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_EVERY_S", 0.01)
    with redis_server(tmp_path) as started:
        settings.REDIS_URL = started.url
        yield started


@pytest.fixture
def on_two_machines(settings, tmp_path, server):
    def run(scenario):
        async def main():
            caches = []
            for name in "ab":
                settings.DATA_DIR = tmp_path / name
                settings.DATA_DIR.mkdir()
                caches.append(SharedCache())
            async with asyncio.timeout(60):
                await scenario(*caches)
            for cache in caches:
                await cache.close()

        asyncio.run(main())

    return run


async def passes(sender, receiver, value):
    while await receiver.read(["k"]) != {"k": value}:
        await sender.write([("k", value, 60)])
        await asyncio.sleep(0.01)


def test_a_frozen_redis_is_waited_for_once_and_used_again_when_it_thaws(on_two_machines, server):
    async def scenario(here, there):
        await passes(here, there, b"1")
        with frozen(server):
            await here.write([("k", b"2", 60)])
            assert not here.reaches_redis
            with pytest.raises(StopIteration) as returned:  # It finishes without once giving way to the event loop.
                here.read(["k"]).send(None)
            assert returned.value.value == {"k": b"2"}
        await passes(here, there, b"3")

    on_two_machines(scenario)


def test_a_machine_remembers_while_redis_is_emptied_or_stopped(on_two_machines, server, tmp_path):
    async def scenario(here, there):
        await passes(here, there, b"1")
        redis.from_url(server.url).flushall()
        assert (await here.read(["k"]), await there.read(["k"])) == ({"k": b"1"}, {})
        server.kill()
        server.wait()
        assert await here.read(["k"]) == {"k": b"1"}
        with redis_server(tmp_path, redis.from_url(server.url).connection_pool.connection_kwargs["port"]):
            await passes(here, there, b"2")
            await passes(there, here, b"newer")

    on_two_machines(scenario)


def test_the_file_forgets_what_has_expired(tmp_path):
    cache = MachineCache(tmp_path / "cache")
    cache.write([(f"old {n}", b"1", -1) for n in range(machine.WRITES_PER_PURGE)] + [("new", b"2", 60)])
    assert cache.read(["old 0", "new"]) == [None, b"2"]
    assert cache._open().execute("SELECT count(*) FROM entries").fetchone() == (1,)


def test_a_corrupt_or_unreachable_file_is_a_miss(tmp_path):
    (tmp_path / "cache").write_bytes(b"junk" * 1000)
    corrupt, unreachable = MachineCache(tmp_path / "cache"), MachineCache(tmp_path / "gone" / "cache")
    assert corrupt.read(["k"]) == unreachable.read(["k"]) == [None]
    for cache in (corrupt, unreachable):
        cache.write([("k", b"1", 60)])
    assert corrupt.read(["k"]) == [b"1"]


def test_writes_that_come_together_share_a_statement_and_survive_one_that_is_cancelled(settings, tmp_path):
    settings.DATA_DIR, settings.REDIS_URL = tmp_path, ""
    cache, other, statements = SharedCache(), MachineCache(tmp_path / "cache.sqlite3"), []
    cache._machine._open().set_trace_callback(statements.append)

    async def write(key):
        await cache.write([(key, b"1", 60)])
        return other.read([key]) != [None]

    async def scenario():
        first, later = asyncio.create_task(write("a")), asyncio.gather(write("b"), write("c"))
        await asyncio.sleep(0)
        first.cancel()
        assert await later == [True, True]
        await cache.close()

    asyncio.run(scenario())
    other.close()
    assert len(statements) == 1
