"""Against a bare socket, so that each test says exactly what is on the wire."""

import asyncio
import gzip
import re
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
import pytest
import uvloop
from yarl import URL

from routing.upstream import connections
from routing.upstream.connections import PreparedRequest, ReplyTooLarge, proxy_for
from tests.support.certificates import self_signed

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
ZIPPED = gzip.compress(b"hi")


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["a job's loop", "the server's loop"])
def run(request):
    return request.param


@asynccontextmanager
async def listening(serve, tls=None):
    async def handle(reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            await serve(reader, writer)
        writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
    try:
        yield URL(f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    finally:
        server.close()


def answering(reply, seen):
    """`seen` gets a list of requests for each connection."""

    async def serve(reader, writer):
        seen.append(requests := [])
        while not (requests and b"Connection: close" in reply):
            head = await reader.readuntil(b"\r\n\r\n")
            requests.append(head + await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1])))
            writer.write(reply)

    return serve


async def bodies_from(url, headers=None, *, proxy=None, trusted=True):
    async with aiohttp.TCPConnector(ssl=trusted) as pool:
        request, bodies = PreparedRequest(pool, "POST", url, headers or {}, proxy), []
        for body in (b"first", b""):
            with await request.send([body], 30) as response:
                bodies.append(await response.read())
        return bodies


@pytest.mark.parametrize(
    ("reply", "connections_made"),
    [
        (OK, 1),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + OK, 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n", 1),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(ZIPPED), ZIPPED), 1),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi", 2),
    ],
    ids=["plain", "interim replies", "chunked", "gzip", "until the end"],
)
def test_a_reply_is_read_however_it_is_framed(run, reply, connections_made):
    async def ask():
        async with listening(answering(reply, seen)) as url:
            return await bodies_from(url)

    seen = []
    assert (run(ask()), len(seen)) == ([b"hi", b"hi"], connections_made)


def test_a_request_has_its_address_its_headers_and_one_length(run):
    async def ask():
        async with listening(answering(OK, seen)) as url:
            await bodies_from((url / "v1").with_query(a="b c\r\n"), {"api-key": "k", "content-length": "99"})
            return url

    seen = []
    url = run(ask())
    line, *headers = seen[0][0].decode().lower().split("\r\n")
    assert line == "post /v1?a=b+c%0d%0a http/1.1"
    assert {f"host: 127.0.0.1:{url.port}", "api-key: k", "user-agent: slarconsole"} <= set(headers)
    assert [each for each in headers if "length" in each] == ["content-length: 5"]


@pytest.mark.parametrize("value", ["k\r\nx-more: 1", "k\n", "k\0"])
def test_a_header_cannot_add_a_line(value):
    async def ask():
        async with listening(answering(OK, [])) as url:
            await bodies_from(url, {"api-key": value})

    with pytest.raises(ValueError):
        asyncio.run(ask())


def test_a_reply_over_the_limit_is_not_read(monkeypatch):
    async def ask():
        async with listening(answering(OK, [])) as url:
            await bodies_from(url)

    monkeypatch.setattr(connections, "MAX_REPLY_BYTES", 1)
    with pytest.raises(ReplyTooLarge):
        asyncio.run(ask())


def test_a_connection_whose_request_was_refused_unread_is_not_used_again(run):
    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        await asyncio.Event().wait()

    async def ask():
        async with listening(refuse) as url, aiohttp.TCPConnector() as pool:
            request = PreparedRequest(pool, "POST", url, {}, None)
            for _ in range(2):
                with await request.send([bytes(2**25)], 30) as response:
                    assert (response.status, await response.read()) == (413, b"")

    heads = []
    run(ask())
    assert len(heads) == 2


def test_https_is_checked_and_goes_through_the_proxy_that_the_environment_names(run, tmp_path, monkeypatch):
    async def tunnel(reader, writer):
        tunnels.append(head := await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(re.search(rb":(\d+) ", head)[1]))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")

        async def copy(source, sink):
            while piece := await source.read(2**16):
                sink.write(piece)
            sink.close()

        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async def ask():
        async with listening(answering(OK, seen), tls) as url, listening(tunnel) as proxy:
            with pytest.raises(aiohttp.ClientSSLError):
                await bodies_from(url)
            monkeypatch.setenv("https_proxy", str(proxy.with_user("me").with_password("word")))
            monkeypatch.setenv("no_proxy", "")
            return await bodies_from(url, proxy=proxy_for(url), trusted=ssl.create_default_context(cafile=cert))

    (cert, key), seen, tunnels = self_signed(tmp_path), [], []
    (tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(cert, key)
    assert run(ask()) == [b"hi", b"hi"]
    assert [b"Proxy-Authorization: Basic" in each for each in tunnels] == [True]
    assert b"proxy" not in b"".join(seen[-1]).lower()
