import gc
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routing.api.handler import ApiRequest
from routing.http import bodies, body_memory
from routing.http.body_weight import Scale
from routing.models import Decision
from slarconsole.server import web_server
from tests.support.chat import outcome_of, user
from tests.support.making import edit
from tests.support.provider import Gate, after, chunk, says, streams
from tests.support.waiting import eventually

CHAT = "/v1/chat/completions"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2**20}}
WITH_IMAGE = {"model": "support", "messages": [user([IMAGE])]}
MANY = dict.fromkeys(map(str, range(1000)), 1)
SHORT = {"model": "support", "messages": [user()]}


@pytest.fixture
def memory(web, api, task, provider, small, monkeypatch):
    """Has room for two images."""
    monkeypatch.setattr(body_memory, "TOTAL_BYTES", 8 * 2**20)
    monkeypatch.setattr(body_memory, "MAX_SPARE_BYTES", 2**20)
    monkeypatch.setattr(bodies, "MAX_ARRIVING_IN_MEMORY", 2**19)
    edit(small, base_url=provider.url)
    web.refresh()
    return web.state["body_memory"]


def begin(api, document, *, unsent=0):
    """Sends a request on a bare socket, but for its last bytes, and reads nothing."""
    body, address = json.dumps(document).encode(), urlsplit(str(api.base_url))
    headers = f"Host: localhost\r\nAuthorization: Bearer {api.secret}\r\nContent-Length: {len(body)}"
    head = f"POST {CHAT} HTTP/1.1\r\n{headers}\r\n\r\n"
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    connection.sendall(head.encode() + body[: len(body) - unsent])
    return closing(connection)


def test_large_bodies_wait_their_turn_and_small_ones_pass_them(memory, api, provider):
    provider.script("small", *[after(gate := Gate())] * 2)
    with ThreadPoolExecutor() as threads:
        replies = [threads.submit(api.post, CHAT, json=WITH_IMAGE) for _ in range(5)]
        eventually(lambda: len(memory.waiting) == 3 and len(provider.calls) == 2)
        assert api.post(CHAT, json=SHORT).status_code == 200
        gate.set()
    assert [reply.result().status_code for reply in replies] == [200] * 5
    assert sum(call.body["messages"] == WITH_IMAGE["messages"] for call in provider.calls) == 5
    eventually(lambda: (memory.lent, memory.arriving) == (0, 0))


def test_a_body_that_finds_no_room_is_told_to_retry_and_one_whose_client_left_is_dropped(
    memory, api, provider, monkeypatch
):
    provider.usual["small"] = after(Gate())
    with begin(api, WITH_IMAGE), begin(api, WITH_IMAGE):
        eventually(lambda: len(provider.calls) == 2)
        with begin(api, WITH_IMAGE):
            eventually(lambda: memory.waiting)
        eventually(lambda: not memory.waiting)
        monkeypatch.setattr(bodies, "ROOM_TIMEOUT_S", 0.05)
        reply = api.post("/api/v1/route", json={"task": "support", "messages": WITH_IMAGE["messages"]})
    assert (reply.status_code, reply.headers["Retry-After"], reply.json()["error"]["code"]) == (503, "5", "server_busy")
    eventually(lambda: (memory.lent, memory.arriving) == (0, 0))
    assert len(provider.calls) == 2


def test_slow_senders_hold_up_nobody_and_are_timed_out(memory, api, monkeypatch):
    with begin(api, WITH_IMAGE, unsent=1), begin(api, WITH_IMAGE, unsent=1), begin(api, WITH_IMAGE, unsent=1):
        eventually(lambda: memory.arriving > 3 * 2**20)
        assert api.post(CHAT, json=WITH_IMAGE).status_code == 200
        monkeypatch.setattr(bodies, "MAX_ARRIVING", 3 * 2**20)
        assert [api.post(CHAT, json=body).status_code for body in (WITH_IMAGE, SHORT)] == [503, 200]
    monkeypatch.setattr(bodies, "UPLOAD_TIMEOUT_S", 0.05)
    with begin(api, SHORT, unsent=1) as slow:
        assert slow.recv(12) == b"HTTP/1.1 408"
    eventually(lambda: memory.arriving == 0)


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages", "/api/v1/route"])
def test_two_million_messages_are_refused_before_they_are_parsed(api, path):
    reply = api.post(path, content=b'{"messages": [%s{}]}' % (b'{"role":"user","content":"a"},' * 2_000_000))
    assert (reply.status_code, "at most 100,000 messages" in reply.text) == (413, True)
    assert not Decision.objects.exists()


@pytest.mark.parametrize(
    ("path", "field"), [(CHAT, "messages"), ("/v1/responses", "input"), ("/v1/messages", "messages")]
)
def test_one_message_over_the_limit_is_refused(api, path, field):
    reply = api.post(path, json={"model": "support", field: [user()] * (bodies.MAX_MESSAGES + 1)})
    assert (reply.status_code, "at most 100,000 messages" in reply.json()["error"]["message"]) == (413, True)


@pytest.mark.parametrize("fields", [MANY, {"tags": dict.fromkeys(MANY)}, {"tools": [*MANY]}, {"messages": [*MANY]}])
def test_a_flood_of_mistakes_is_reported_as_one(api, fields):
    error = api.post("/api/v1/route", json={"task": "support", "prompt": "Hi"} | fields).json()["error"]
    assert (error["code"], ";" in error["message"]) == ("invalid_field", False)


def test_finished_requests_are_collected_before_their_room_is_used_again(memory, api, monkeypatch):
    monkeypatch.setattr(body_memory, "GARBAGE_BYTES", 0)
    gc.disable()
    try:
        for _ in range(6):  # The API's library keeps each refused request in a reference cycle.
            api.post("/api/v1/route", json=WITH_IMAGE)
        assert sum(type(each) is ApiRequest for each in gc.get_objects()) <= 2
    finally:
        gc.enable()


def test_brackets_and_commas_in_a_prompt_are_only_text(api):
    assert api.post("/api/v1/route", json={"task": "support", "prompt": '{"[,\\' * 600_000}).status_code == 200


def test_text_that_one_emoji_makes_four_times_as_large_is_weighed_so(api, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_WEIGHT", 4 * 2**20)
    assert api.post("/api/v1/route", json={"task": "support", "prompt": "a" * 2**20 + "😀"}).status_code == 413
    beside = [user([{"type": "text", "text": "😀"}, IMAGE])]
    assert api.post("/api/v1/route", json={"task": "support", "messages": beside}).status_code == 200


def values_in(document):
    if not isinstance(document, list | dict):
        return 0
    return max(1, len(document)) + sum(map(values_in, document.values() if isinstance(document, dict) else document))


TEXT = st.text('"\\,[{u😀é')


@given(
    st.recursive(TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=8), st.integers(1, 9)
)
def test_values_are_counted_wherever_the_pieces_end(document, step):
    body, scale = json.dumps(document, ensure_ascii=step % 2).encode(), Scale()
    for at in range(0, len(body), step):
        scale.add(body[at : at + step])
    assert scale.values == values_in(document)


def test_a_client_that_stops_reading_loses_its_slot_and_its_cost_is_logged(
    memory, api, web, provider, small, monkeypatch
):
    monkeypatch.setattr(web_server, "SEND_TIMEOUT_S", 0.2)
    edit(small, max_concurrency=1)
    web.refresh()
    provider.script("small", streams(*[chunk(content="word " * 50_000)] * 100, Gate()))
    with begin(api, SHORT | {"stream": True}):
        outcome = outcome_of(eventually(Decision.objects.first).pk)
        assert (outcome.abandoned, outcome.failed, outcome.cost_usd > 0) == (True, False, True)
        eventually(lambda: provider.calls[0].hung_up)
        assert api.post(CHAT, json=SHORT).status_code == 200


def test_a_client_that_reads_slowly_gets_all_of_a_large_reply(memory, api, provider, monkeypatch):
    monkeypatch.setattr(web_server, "SEND_TIMEOUT_S", 0.5)
    provider.script("small", says(text := "word " * 4_000_000))
    with api.stream("POST", CHAT, json=SHORT) as reply:
        pieces = [time.sleep(0.05) or piece for piece in reply.iter_bytes(2**19)]
    assert json.loads(b"".join(pieces))["choices"][0]["message"]["content"] == text


@pytest.mark.parametrize("body", [SHORT, WITH_IMAGE], ids=["short", "large"])
def test_the_call_ends_when_its_client_leaves(memory, api, provider, body):
    provider.script("small", after(Gate()))
    with begin(api, body):
        eventually(lambda: provider.calls)
    eventually(lambda: provider.calls[0].hung_up)
    assert outcome_of(eventually(Decision.objects.first).pk).abandoned
