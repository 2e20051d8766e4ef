"""An OpenAI-compatible endpoint that costs next to nothing: python -m benchmarks.mock_upstream PORT"""

import asyncio
import re
import sys
from typing import Any, cast

import orjson
import uvloop

CHUNKS = 50
CHUNK_GAP_S = 0.01
HOLD = "hold the line"  # A stream whose prompt says this stays open after its first chunk.
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_USAGE = {"prompt_tokens": 500, "completion_tokens": CHUNKS, "total_tokens": 500 + CHUNKS}


def _document(kind: str, choices: list[dict[str, Any]], **more: Any) -> bytes:
    return orjson.dumps({"id": "chatcmpl-1", "object": kind, "created": 1, "model": "m", "choices": choices, **more})


def _event(data: bytes) -> bytes:
    return b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data)


def _chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    return _event(_document("chat.completion.chunk", [{"index": 0, "delta": delta, "finish_reason": finish_reason}]))


_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "word " * CHUNKS}, "finish_reason": "stop"}
_BODY = _document("chat.completion", [_CHOICE], usage=_USAGE)
WHOLE = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(_BODY), _BODY)
OPENING = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
OPENING += _chunk({"role": "assistant", "content": ""})
LABEL = _chunk({"content": "word "})
ENDING = _chunk({}, "stop") + _event(_document("chat.completion.chunk", [], usage=_USAGE)) + _event(b"[DONE]")
ENDING += b"0\r\n\r\n"


class Endpoint(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._received = cast(asyncio.Transport, transport), b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if not ended or len(body) < (int(length[1]) if (length := CONTENT_LENGTH.search(head)) else 0):
            return
        self._received = b""
        if not orjson.loads(body or b"{}").get("stream"):
            self._transport.write(WHOLE)
        elif HOLD.encode() in body:
            self._transport.write(OPENING + LABEL)
        else:
            self._transport.write(OPENING)
            self._stream(CHUNKS)

    def _stream(self, left: int) -> None:
        if not self._transport.is_closing():
            self._transport.write(LABEL if left else ENDING)
            if left:
                asyncio.get_running_loop().call_later(CHUNK_GAP_S, self._stream, left - 1)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Endpoint, "127.0.0.1", port, backlog=4096)
    print("Listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
