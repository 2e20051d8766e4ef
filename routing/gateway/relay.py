"""Passes one model's answer on to the client, whole or as a stream."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from routing.engine.costs import Tokens
from routing.gateway.protocols.chat import ChatRequest
from routing.http.asgi import Send, send_reply, start_reply
from routing.upstream.client import Endpoint
from routing.upstream.failures import Failure, Fault
from routing.upstream.replies import ModelReply, TokenCounts
from routing.upstream.sse import DONE, event, write_json

STREAM_HEADERS = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
HANG_UP_AFTER_S = 0.1  # An endpoint that ends its reply this soon after [DONE] keeps its connection for the next call.


class Relay:
    """Nothing reaches the client before the first real content, so until then another model can take over."""

    def __init__(
        self, endpoint: Endpoint, chat: ChatRequest, send: Send, headers: dict[str, str], expected: Callable[[], Tokens]
    ) -> None:
        self.endpoint, self.answer = endpoint, ModelReply()
        self.first_content_at: float | None = None  # Only a stream has one.
        self.started = False  # The client has had the stream's headers.
        self._chat, self._send, self._headers = chat, send, headers
        self._expected = expected
        self._id = headers["x-slar-decision"]
        self._unsent: list[bytes] = []
        self._usage_chunk: dict[str, Any] = {}

    @property
    def usage(self) -> TokenCounts:
        return self.answer.usage(self._expected)

    async def receive(self, on_finish: Callable[[], Awaitable[None]]) -> None:
        """Take in the answer and send all but its end. `on_finish` runs before the client can tell that it is whole."""
        if not self._chat.body.get("stream"):
            reply = await self.endpoint.complete(self._chat.body)
            self.answer.take_whole(reply)
            self._unsent.append(write_json(reply | {"id": self._id}))
            await on_finish()
            return
        try:
            async with asyncio.timeout(self.endpoint.model.timeout_s) as deadline:
                await self._stream(deadline, on_finish)
        except TimeoutError:
            if not self.answer.finished:
                raise self.endpoint.timed_out() from None
        except Failure:
            if not self.answer.finished:  # Otherwise only the usage is lost.
                raise
            await on_finish()

    async def _stream(self, deadline: asyncio.Timeout, on_finish: Callable[[], Awaitable[None]]) -> None:
        done = told = False
        async with aclosing(self.endpoint.stream(self._chat.body)) as arrivals:
            async for chunks in arrivals:
                if done:
                    continue
                done = self._take(chunks)
                if not self.answer.begun:
                    continue
                if self.first_content_at is None:
                    self.first_content_at = time.monotonic()
                    deadline.reschedule(None)
                if not told and self.answer.finished:
                    told = True
                    await on_finish()
                if done:
                    deadline.reschedule(asyncio.get_running_loop().time() + HANG_UP_AFTER_S)
                else:
                    await self._flush(more=True)
        if not self.answer.finished:
            raise Failure(Fault.BROKEN, "its stream stopped before the answer was complete")

    def _take(self, chunks: list[Any]) -> bool:
        """Returns whether the endpoint has said that it is done."""
        for chunk in chunks:
            if chunk is DONE:
                self.answer.finish()
                return True
            self.answer.take_chunk(chunk)
            chunk["id"] = self._id
            # Usage goes out once, at the end, however often it comes.
            usage_only = chunk.pop("usage", None) and not chunk["choices"]
            if usage_only or not self._usage_chunk.get("created"):
                self._usage_chunk = chunk
            # A client that did not ask for usage may read choices[0] of every chunk.
            if chunk["choices"] or (self._chat.wants_usage and not usage_only):
                self._unsent.append(event(chunk))
        return False

    async def _flush(self, *, more: bool) -> None:
        if not self.started:
            self.started = True
            await start_reply(self._send, 200, STREAM_HEADERS | self._headers)
        body = b"".join(self._unsent)
        self._unsent.clear()
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    async def end(self) -> None:
        if not self._chat.body.get("stream"):
            await send_reply(self._send, 200, self._unsent[0], {"content-type": "application/json", **self._headers})
            return
        if self._chat.wants_usage:
            chunk = {**self._usage_chunk, "choices": [], "usage": self.answer.reported_usage or self._estimate()}
            self._unsent.append(event(chunk))
        self._unsent.append(b"data: %s\n\n" % DONE)
        await self._flush(more=False)

    async def break_off(self, error: dict[str, Any]) -> None:
        """An SDK takes a stream that simply stops for a whole answer."""
        self._unsent.append(event({"error": error}))
        await self._flush(more=False)

    def _estimate(self) -> dict[str, Any]:
        prompt, completion, *_ = self.usage.tokens
        counts = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
        return {**counts, "estimated": True}
