import asyncio
from types import SimpleNamespace

import pytest

from feedback.settling.settle import settle, settle_task
from routing.engine.costs import Tokens
from routing.models import ApiKey, LanguageModel
from routing.models.address import Address
from routing.process import limits
from routing.process.cache.shared import SharedCache
from routing.process.limits import Limits, OverLimit
from routing.process.spend import SettledSpend
from routing.upstream.client import Endpoint
from tests.support.making import edit, make_decisions, make_task
from tests.support.processes import redis_server

ROUTE = {"task": "support", "prompt": "Hi"}
CHAT = {"model": "support", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture
def limit(api, web, provider, task, small):
    def apply(**fields):
        edit(api.key, **fields)
        web.refresh()

    edit(small, base_url=provider.url)
    return apply


def test_a_rate_limit_counts_both_interfaces_and_each_item_of_a_batch(api, web, limit):
    limit(requests_per_minute=3)
    assert api.post("/v1/chat/completions", json=CHAT).is_success
    items = api.post("/api/v1/route/batch", json={"items": [ROUTE] * 3}).json()["items"]
    assert ["error" in item for item in items] == [False, False, True]
    for refused in (api.post("/v1/chat/completions", json=CHAT), api.post("/api/v1/route", json=ROUTE)):
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limit_exceeded")
        assert 1 <= int(refused.headers["Retry-After"]) <= 20
    assert api.post("/api/v1/feedback", json={"decision": items[0]["id"], "signal": "thumbs_up"}).is_success
    assert web.client().post("/api/v1/route", json=ROUTE).is_success


@pytest.mark.parametrize("settled", [0, 1, 3])
def test_a_spend_cap_binds_at_once_however_far_settling_has_come(api, web, limit, small, settled):
    limit(monthly_cap_usd=2.5 * small.prices.usd(Tokens(100, 10)))
    for sent in range(3):
        assert api.post("/v1/chat/completions", json=CHAT).is_success
        if sent < settled:
            settle()
        web.refresh()
    for refused in (api.post("/v1/chat/completions", json=CHAT), api.post("/api/v1/route", json=ROUTE)):
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "insufficient_quota")
        assert refused.headers["x-should-retry"] == "false"
    limit(monthly_cap_usd=1)
    assert api.post("/api/v1/route", json=ROUTE).is_success


def test_a_spend_cap_counts_what_outcomes_report(api, web, limit):
    limit(monthly_cap_usd=0.1)
    decision = api.post("/api/v1/route", json=ROUTE).json()["id"]
    api.post(f"/api/v1/decisions/{decision}/outcome", json={"input_tokens": 10**6, "output_tokens": 0})
    settle()
    web.refresh()
    assert api.post("/api/v1/route", json=ROUTE).status_code == 429


def test_a_task_that_is_behind_does_not_make_anothers_spend_count_twice(api, web, limit, task, small):
    make_decisions(make_task("behind", [small]), 1)
    limit(monthly_cap_usd=2.5 * small.prices.usd(Tokens(100, 10)))
    edit(task, pinned_model=small)
    for _ in range(3):
        web.refresh()
        assert api.post("/v1/chat/completions", json=CHAT).is_success
        settle_task(task.pk)


def test_a_process_with_nothing_to_tell_writes_nothing_until_another_starts(settings, tmp_path, monkeypatch):
    settings.DATA_DIR, settings.REDIS_URL, now = tmp_path, "", [0]
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: now[0]))
    cache = SharedCache()

    def writes(process):
        now[0] += 10
        before = (tmp_path / "cache.sqlite3-wal").stat().st_size if now[0] > 10 else 0
        asyncio.run(process.share(cache, {}))
        return (tmp_path / "cache.sqlite3-wal").stat().st_size > before

    first = Limits()
    assert [writes(first) for _ in range(4)][2:] == [False, False]
    assert writes(Limits())
    assert [writes(first) for _ in range(3)] == [False, True, False]
    asyncio.run(cache.close())


def admitted(process, key):
    for count in range(1000):
        try:
            process.admit(key, SettledSpend())
        except OverLimit:
            return count
    return None


def test_a_bucket_refills_evenly_up_to_a_minutes_worth(monkeypatch):
    process, key, counts = Limits(), ApiKey(pk=1, requests_per_minute=60), []
    for now in (0, 10, 1000):
        monkeypatch.setattr(limits.time, "monotonic", lambda now=now: now)
        counts.append(admitted(process, key))
    assert counts == [60, 10, 60]


@pytest.mark.parametrize("apart", [False, True], ids=["one machine", "two machines"])
def test_processes_share_their_limits(settings, tmp_path, monkeypatch, apart):
    rated, capped = ApiKey(pk=1, requests_per_minute=5), ApiKey(pk=2, monthly_cap_usd=1)
    model = Endpoint(None, LanguageModel(pk=1), Address("http://a.test", max_concurrency=1), {})
    monkeypatch.setattr("routing.process.cache.remote.WAIT_S", 30)

    async def cache(name):
        settings.DATA_DIR = tmp_path / (name if apart else "")
        settings.DATA_DIR.mkdir(exist_ok=True)
        made = SharedCache()
        while apart and not made.reaches_redis:
            await asyncio.sleep(0.01)
        return made

    async def run():
        second, first, caches = Limits(), Limits(), [await cache("a"), await cache("b")]
        for _ in range(3):
            first.admit(rated, SettledSpend())
        first.charge(capped, 1, 1)
        with first.calling(model):
            for _ in range(3):
                for process, shared in zip((first, second), caches, strict=True):
                    await process.share(shared, {1: rated, 2: capped})
        assert (admitted(second, rated), admitted(second, capped), second.has_room(model)) == (2, 0, False)
        monkeypatch.setattr(limits, "PRESUMED_DEAD_S", 0)
        await second.share(caches[1], {})
        assert second.has_room(model)
        for shared in caches:
            await shared.close()

    with redis_server(tmp_path) as redis:
        settings.REDIS_URL = redis.url if apart else ""
        asyncio.run(run())
