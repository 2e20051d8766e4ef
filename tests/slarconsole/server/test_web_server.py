import json
import socket
from urllib.parse import urlsplit

import pytest

from slarconsole.server.web_server import ClientConnection

CLOSING = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


@pytest.fixture
def connection(api):
    address = urlsplit(str(api.base_url))
    with (
        socket.create_connection((address.hostname, address.port), timeout=30) as opened,
        opened.makefile("rwb", 0) as file,
    ):
        yield file


def test_pipelined_replies_keep_their_order_and_the_last_is_sent_before_closing(connection):
    connection.write(
        b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nHEAD /v1/nothing HTTP/1.1\r\nHost: localhost\r\n\r\n"
        + CLOSING
    )
    *heads, body = connection.read().split(b"\r\n\r\n")
    assert [head.split()[1] for head in heads] == [b"200", b"404", b"200"]
    assert json.loads(body)["status"] == "ok"


def test_a_reply_that_ends_as_the_server_stops_is_sent(connection, monkeypatch):
    monkeypatch.setattr(ClientConnection, "on_response_complete", ClientConnection.shutdown)
    connection.write(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert json.loads(connection.read().rpartition(b"\r\n\r\n")[2])["status"] == "ok"


def test_a_body_in_many_pieces_is_read_whole(api, connection):
    body = json.dumps({"model": "nothing", "messages": [{"role": "user", "content": "Hi"}]}).encode()
    headers = f"Authorization: Bearer {api.secret}\r\nTransfer-Encoding: chunked\r\nConnection: close"
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    connection.write(f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode() + chunks)
    assert json.loads(connection.read().rpartition(b"\r\n\r\n")[2])["error"]["code"] == "model_not_found"


@pytest.mark.parametrize(
    "framed", [b"Content-Length: 2\r\n\r\n[]", b"Transfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n0\r\n\r\n"]
)
def test_a_request_that_offers_http_2_keeps_its_body_and_its_connection(api, connection, framed):
    offer = "Host: localhost\r\nConnection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAA\r\nUpgrade: h2c"
    head = f"POST /v1/chat/completions HTTP/1.1\r\nAuthorization: Bearer {api.secret}\r\n{offer}\r\n"
    connection.write(2 * (head.encode() + framed) + CLOSING)
    replies = connection.read()
    assert (replies.count(b"The body should be a JSON object."), replies.count(b"HTTP/1.1 200")) == (2, 1)


@pytest.mark.parametrize("start", [b"CONNECT localhost:1 HTTP/1.1", b"CONNECT / HTTP/1.1", b"not HTTP"])
def test_what_is_no_request_to_this_server_is_refused(connection, start):
    connection.write(start + b"\r\nHost: localhost\r\n\r\n")
    assert connection.read().startswith(b"HTTP/1.1 400")


def test_a_client_that_waits_to_send_its_body_is_told_to(api, connection):
    headers = f"Authorization: Bearer {api.secret}\r\nExpect: 100-continue\r\nContent-Length: 2\r\nConnection: close"
    connection.write(f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n".encode())
    assert connection.readline() == b"HTTP/1.1 100 Continue\r\n"
    connection.write(b"[]")
    assert json.loads(connection.read().rpartition(b"\r\n\r\n")[2])["error"]["code"] == "invalid_json"
