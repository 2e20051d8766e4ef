"""The gateway in real processes, which share only the store and the cache."""

from contextlib import ExitStack

import psutil

from tests.support.chat import Chat, text_in, tool_turn, user
from tests.support.provider import DONE, Gate, chunk, says, streams, tool_call
from tests.support.waiting import eventually

CONFIGURATION = """
[models]
small = {{ input_usd_per_mtok = 0.15, output_usd_per_mtok = 0.6, base_url = "{url}" }}
large = {{ input_usd_per_mtok = 3, output_usd_per_mtok = 12, base_url = "{url}" }}
referee = {{ input_usd_per_mtok = 1, output_usd_per_mtok = 1, base_url = "{url}" }}

[tasks.support]
target = 0.75
models = ["small", "large"]
pinned_model = "small"
judge_model = "referee"
audit_rate = 1
"""
OPEN_STREAMS = 40


def test_a_loop_crosses_workers_a_worker_judges_it_and_sigterm_lets_a_stream_finish(installation, provider):
    installation.apply(CONFIGURATION.format(url=provider.url))
    service, extra = installation.serve(), installation.serve(command="web")
    api = installation.client(service)
    secret = api.headers["Authorization"].removeprefix("Bearer ")
    first, second = Chat(service.url, secret), Chat(extra.url, secret)
    provider.usual["referee"] = says('{"satisfied": false}')
    provider.script("large", says(None, calls=[tool_call("call_1")]))
    second([user(), *tool_turn(first(allow="large").choices[0].message)])
    assert second.served_by == "large"
    [verdict] = eventually(lambda: api.get(f"/api/v1/decisions/{second.decision}").json()["feedback"])
    assert (verdict["source"], verdict["satisfied"]) == ("judge", False)

    provider.usual["small"] = streams(chunk(content="Half"), gate := Gate(), chunk("stop", content=" whole"), DONE)
    threads = extra.num_threads()
    with ExitStack() as cleanup:
        for _ in range(OPEN_STREAMS):
            cleanup.enter_context(second(stream=True, allow="small"))
        assert extra.num_threads() < threads + 5
    stream = second(stream=True)
    extra.terminate()
    eventually(lambda: not [each for each in extra.net_connections() if each.status == psutil.CONN_LISTEN])
    gate.set()
    assert text_in(stream) == "Half whole"
    extra.wait(60)
    outcome = api.get(f"/api/v1/decisions/{second.decision}").json()["outcome"]
    assert (outcome["abandoned"], outcome["failed"]) == (False, False)
