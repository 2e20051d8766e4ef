import asyncio

from routing.process.cache.remote import RemoteCache
from tests.support.processes import free_port, redis_server


def test_closing_ends_at_whatever_moment_of_connecting_it_comes(tmp_path):
    async def closed_after(turns, url):
        cache = RemoteCache(url)
        for _ in range(turns):
            await asyncio.sleep(0)
        closing = asyncio.create_task(cache.close())
        return closing in (await asyncio.wait([closing], timeout=5))[0]

    with redis_server(tmp_path, port := free_port()):
        assert all(asyncio.run(closed_after(turns, f"redis://127.0.0.1:{port}")) for turns in range(40))
