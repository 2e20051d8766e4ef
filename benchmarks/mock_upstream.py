"""An endpoint of all three protocols that costs next to nothing: python -m benchmarks.mock_upstream PORT"""

import asyncio
import re
import sys
from itertools import count
from typing import Any, NamedTuple, cast

import orjson
import uvloop

CHUNKS = 50
CHUNK_GAP_S = 0.01
HOLD = "hold the line"  # A stream whose prompt says this stays open after its first chunk.
CONTENT_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_STREAMED = re.compile(rb'"stream": ?true')
_SERIAL = "#" * 12  # Each reply has its own number in this place.
_WORD, _TEXT, _SENT = "word ", "word " * CHUNKS, 500

Document = dict[str, Any]


class Replies(NamedTuple):
    whole: bytes
    opening: bytes
    word: bytes
    ending: bytes


def _event(data: Document | bytes) -> bytes:
    name = b"event: %s\n" % data["type"].encode() if isinstance(data, dict) and "type" in data else b""
    text = b"%sdata: %s\n\n" % (name, data if isinstance(data, bytes) else orjson.dumps(data))
    return b"%x\r\n%s\r\n" % (len(text), text)


def _replies(whole: Document, opening: list[Document], word: Document, *ending: Document | bytes) -> Replies:
    body = orjson.dumps(whole)
    return Replies(
        b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body),
        STREAM_HEAD + b"".join(map(_event, opening)),
        _event(word),
        b"".join(map(_event, ending)) + b"0\r\n\r\n",
    )


def _chat() -> Replies:
    usage = {"prompt_tokens": _SENT, "completion_tokens": CHUNKS, "total_tokens": _SENT + CHUNKS}
    about = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choice = {"index": 0, "message": {"role": "assistant", "content": _TEXT}, "finish_reason": "stop"}

    def chunk(finish_reason: str | None = None, **delta: str) -> Document:
        return about | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    whole = about | {"object": "chat.completion", "choices": [choice], "usage": usage}
    ending = chunk("stop"), about | {"choices": [], "usage": usage}
    return _replies(whole, [chunk(role="assistant", content="")], chunk(content=_WORD), *ending, b"[DONE]")


def _responses() -> Replies:
    usage = {"input_tokens": _SENT, "output_tokens": CHUNKS, "total_tokens": _SENT + CHUNKS}
    part = {"type": "output_text", "text": _TEXT, "annotations": []}
    item = {"type": "message", "id": f"msg_{_SERIAL}", "role": "assistant", "status": "completed", "content": [part]}
    about = {"id": f"resp_{_SERIAL}", "object": "response", "created_at": 1, "model": "m"}
    whole = about | {"status": "completed", "output": [item], "usage": usage}
    begun = about | {"status": "in_progress", "output": []}
    place = {"item_id": f"msg_{_SERIAL}", "output_index": 0, "content_index": 0}

    def event(kind: str, **fields: Any) -> Document:
        return {"type": f"response.{kind}", "sequence_number": 0, **fields}

    opening = [
        event("created", response=begun),
        event("in_progress", response=begun),
        event("output_item.added", output_index=0, item=item | {"status": "in_progress", "content": []}),
        event("content_part.added", **place, part=part | {"text": ""}),
    ]
    return _replies(
        whole,
        opening,
        event("output_text.delta", **place, delta=_WORD, logprobs=[]),
        event("output_text.done", **place, text=_TEXT, logprobs=[]),
        event("content_part.done", **place, part=part),
        event("output_item.done", output_index=0, item=item),
        event("completed", response=whole),
    )


def _messages() -> Replies:
    usage = {"input_tokens": _SENT, "output_tokens": CHUNKS}
    about = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    opening: list[Document] = [
        {"type": "message_start", "message": about | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    ]
    return _replies(
        about | {"content": [{"type": "text", "text": _TEXT}], "stop_reason": "end_turn", "usage": usage},
        opening,
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": _WORD}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": CHUNKS}},
        {"type": "message_stop"},
    )


REPLIES = {b"/v1/chat/completions": _chat(), b"/v1/responses": _responses(), b"/v1/messages": _messages()}
_serials = count()


class Endpoint(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._received = cast(asyncio.Transport, transport), bytearray()

    def data_received(self, data: bytes) -> None:
        self._received += data
        if (end := self._received.find(b"\r\n\r\n")) < 0:
            return
        head = bytes(self._received[: end + 4])
        if len(self._received) < len(head) + (int(length[1]) if (length := CONTENT_LENGTH.search(head)) else 0):
            return
        body, self._received, self._serial = self._received, bytearray(), b"%012d" % next(_serials)
        replies = REPLIES[head.split(b" ", 2)[1]]
        if not _STREAMED.search(body):
            self._write(replies.whole)
        elif HOLD.encode() in body:
            self._write(replies.opening + replies.word)
        else:
            self._write(replies.opening)
            self._stream(replies, CHUNKS)

    def _write(self, data: bytes) -> None:
        self._transport.write(data.replace(_SERIAL.encode(), self._serial))

    def _stream(self, replies: Replies, left: int) -> None:
        if not self._transport.is_closing():
            self._write(replies.word if left else replies.ending)
            if left:
                asyncio.get_running_loop().call_later(CHUNK_GAP_S, self._stream, replies, left - 1)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Endpoint, "127.0.0.1", port, backlog=4096)
    print("Listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
