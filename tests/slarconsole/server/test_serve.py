import signal
import socket

import psutil
import pytest

from tests.support.load import CONFIGURATION
from tests.support.waiting import eventually


def test_complaints_sent_to_a_running_service_raise_the_backlog_and_reach_routing(installation):
    server = installation.serve("--workers", "2")
    installation.apply(CONFIGURATION)
    api = installation.client(server)
    requests = [{"task": "support", "prompt": f"Question {n}"} for n in range(200)]
    decisions = api.post("/api/v1/route/batch", json={"items": requests}).json()["items"]
    words = [{"signal": "thumbs_down"}, {"signal": "audit", "satisfied": False}]
    api.post("/api/v1/feedback/batch", json={"items": [{"decision": d["id"], **w} for d in decisions for w in words]})

    eventually(lambda: api.get("/api/v1/tasks/support").json()["status"] in ("breached", "unreachable"))

    def backlog_at_routing():
        decision = api.post("/api/v1/route", json=requests[0]).json()
        return api.get(f"/api/v1/decisions/{decision['id']}").json()["backlog"]

    eventually(lambda: backlog_at_routing() > 100)
    assert "createsuperuser" in server.output()
    assert "Traceback" not in server.output()

    children = server.children(recursive=True)
    yielding = [child.cmdline()[-1] for child in children if child.nice() > server.nice()]
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    assert len(children) == 4
    assert yielding == ["worker"]
    assert not any(child.is_running() for child in children)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_child_outlives_serve(installation, ending):
    server = installation.serve()
    children = server.children(recursive=True)
    server.send_signal(ending)

    def alive(child):
        return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    assert children
    eventually(lambda: not any(map(alive, children)))


def test_a_port_in_use_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = installation.run("serve", "--port", str(port), check=False)
    assert refused.returncode == 1
    assert f"127.0.0.1:{port}: Address already in use" in refused.stderr
