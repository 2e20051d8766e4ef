"""Real processes under load, with parts taken away. SLAR_TEST_OUTAGE_S sets how long an outage lasts."""

import json
import os
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
import redis

from tests.support.load import CLIENTS, CONFIGURATION, Load
from tests.support.processes import Installation, redis_server
from tests.support.servers import frozen, postgres_server, read_only
from tests.support.waiting import eventually

OUTAGE_S = float(os.environ.get("SLAR_TEST_OUTAGE_S", 2))
LOG = """
import json
from feedback.models import Feedback
from routing.models import Decision, Outcome, Snapshot, Unlogged
print(json.dumps({
    "decisions": [*Decision.objects.values_list("pk", flat=True)],
    "outcomes": [*Outcome.objects.values_list("pk", flat=True)],
    "complaints": [*Feedback.objects.filter(signal="thumbs_down").values_list("decision", flat=True)],
    "unlogged": sum(Unlogged.objects.values_list("requests", flat=True)),
}, default=str))
"""

on_servers = pytest.mark.skipif("DATABASE_URL" not in os.environ, reason="runs with the Postgres and Redis suite")


def stored(installation):
    return json.loads(installation.run("shell", "--no-imports", "--command", LOG).stdout)


def status_of(api):
    with suppress(httpx.TransportError):
        return api.get("/api/v1/tasks/support").json()
    return {}


def assert_nothing_lost(installation, load):
    def log_with_everything():
        log = stored(installation)
        return (
            all(set(getattr(load, kind)) <= set(log[kind]) for kind in ("decisions", "outcomes", "complaints")) and log
        )

    log = eventually(log_with_everything)
    once_each = {"requests": len(log["decisions"]), "complaints": len(log["complaints"])}
    eventually(lambda: once_each.items() <= status_of(load.api).items())
    print(f"{len(load.decisions)} decisions acknowledged, none lost; {len(load.failures)} calls failed")


def snapshot_version(api):
    decision = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi"}).json()
    return api.get(f"/api/v1/decisions/{decision['id']}").json()["snapshot_version"]


def assert_still_learning(api):
    before = snapshot_version(api)
    eventually(lambda: snapshot_version(api) > before > 0)


@contextmanager
def own_servers(folder, **variables):
    with postgres_server() as postgres, redis_server(folder) as broker:
        installation = Installation(folder, DATABASE_URL=postgres.url, REDIS_URL=broker.url, **variables)
        try:
            installation.apply(CONFIGURATION)
            yield installation, postgres, broker
        finally:
            installation.stop()


def test_killing_each_process_loses_nothing_and_learning_resumes(installation):
    installation.apply(CONFIGURATION)
    server = installation.serve()
    with Load(installation.client(server)) as load:
        eventually(lambda: snapshot_version(load.api) > 1)
        for child in server.children():
            child.kill()
            load.goes_on()
        eventually(lambda: len(server.children()) == 3)
    assert len(load.failures) <= 2 * CLIENTS  # Only calls that were on the killed web process's connections.
    assert_nothing_lost(installation, load)
    assert_still_learning(load.api)


@on_servers
def test_routing_outlasts_postgres_and_redis_and_the_backlog_equals_a_rebuild(tmp_path):
    with own_servers(tmp_path) as (installation, postgres, broker):
        server = installation.serve("--workers", "2")
        installation.start("worker")
        with Load(installation.client(server)) as load:

            def outage():
                time.sleep(OUTAGE_S)
                load.goes_on()

            postgres.crash()
            outage()
            postgres.start()
            eventually(lambda: "requests" in status_of(load.api))
            with frozen(postgres.process):
                outage()
            with read_only(postgres):
                outage()
            with frozen(broker):
                outage()
            redis.from_url(broker.url).flushall()
            broker.kill()
            outage()
        assert load.failures == []
        with redis_server(tmp_path, int(broker.url.split(":")[-1].split("/")[0])):
            assert_nothing_lost(installation, load)
            time.sleep(3)  # The last decisions' feedback wait.
            live = status_of(load.api)
            installation.run("rebuild")
            assert status_of(load.api)["backlog"] == pytest.approx(live["backlog"])
            assert live["backlog"] > 0
            assert_still_learning(load.api)


@on_servers
def test_with_database_and_disk_both_out_requests_get_the_safe_model_and_are_counted(tmp_path):
    with own_servers(tmp_path, SLAR_SPOOL_MB="0") as (installation, postgres, _):
        api = installation.client(installation.serve(command="web"))
        api.get("/api/v1/tasks/support").raise_for_status()
        postgres.crash()
        routed = [api.post("/api/v1/route", json={"task": "support", "prompt": "Hi"}).json() for _ in range(20)]
        refused = api.post("/api/v1/feedback", json={"decision": routed[0]["id"], "signal": "thumbs_up"})
        assert {(each["model"], each["audit"]) for each in routed} == {("large", False)}
        assert (refused.status_code, refused.headers.get("Retry-After")) == (503, "5"), refused.text
        assert "Retry" in refused.json()["error"]["message"]
        postgres.start()
        eventually(lambda: stored(installation)["unlogged"] == 20)
