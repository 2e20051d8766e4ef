"""One call to one endpoint, and its reply on the way to the client."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from routing.engine.costs import Tokens
from routing.gateway.line import Line
from routing.models.further_call import FurtherCall
from routing.upstream.client import Call, Endpoint
from routing.upstream.documents import write_json
from routing.upstream.failures import Failure, Fault
from routing.upstream.replies import ModelReply, TokenCounts

HANG_UP_AFTER_S = 0.1  # An endpoint that ends its reply this soon after its last event keeps its connection.

# Gets a stream's events as they come, from its first real content on.
Forward = Callable[["Relay"], Awaitable[None]]


class Relay:
    """It holds the reply until that is delivered or dropped. Only a stream that is forwarded cannot be taken back."""

    def __init__(self, endpoint: Endpoint, call: Call, reply: ModelReply, expected: Callable[[], Tokens]) -> None:
        self.endpoint, self.call, self.reply, self._expected = endpoint, call, reply, expected
        self.failure: Failure | None = None
        self.flaw: str | None = None  # Why a whole reply is unusable.
        self.blamed = False
        self.lasting = False  # Its endpoint is rested for a cause that does not pass by itself.
        self.purpose = "rejected"  # In the log, if another reply is delivered.
        self.forwarded = False
        self.first_sent_at: float | None = None  # Only a stream has one.
        self._streams = bool(call.body.get("stream"))
        self._unsent: list[bytes] = []
        self._final_usage: TokenCounts | None = None

    @property
    def declined(self) -> bool:
        """It gave nothing usable, for a cause that may lie in the request."""
        return not self.failure.fault.value.blames_model if self.failure else self.flaw is not None

    @property
    def usage(self) -> TokenCounts:
        """A call that failed before any content, and reported no usage, is taken to be free."""
        if self.failure and not (self.reply.begun or self.reply.reported_usage):
            return TokenCounts(Tokens(0, 0))
        return self._final_usage or self.reply.usage(self._expected)

    def as_further_call(self) -> FurtherCall:
        model, usage = self.endpoint.model, self.usage
        return FurtherCall(model.pk, usage.tokens, model.usd(usage.tokens, usage.lifetimes), self.purpose)

    async def receive(self, forward: Forward | None) -> None:
        """Raises Failure."""
        if not self._streams:
            self.reply.take_whole(whole := await self.endpoint.complete(self.call))
            self._unsent.append(write_json(whole))
        else:
            await self._receive_stream(forward)
        self._final_usage = self.usage

    async def _receive_stream(self, forward: Forward | None) -> None:
        try:
            async with asyncio.timeout(self.endpoint.model.timeout_s) as deadline:
                await self._stream(deadline, forward)
        except TimeoutError:
            if not self.reply.finished:
                raise self.endpoint.timed_out() from None
        except Failure:
            if not self.reply.finished:  # Otherwise only the usage is lost.
                raise

    async def _stream(self, deadline: asyncio.Timeout, forward: Forward | None) -> None:
        reply, waiting = self.reply, True
        async with aclosing(self.endpoint.stream(self.call, reply)) as arrivals:
            async for events in arrivals:
                if reply.done:
                    continue
                for event in events:
                    if not reply.done:
                        self._unsent.append(reply.take_event(event))
                if reply.begun and waiting:
                    waiting, self.forwarded = False, forward is not None
                    deadline.reschedule(None)
                if reply.done:
                    deadline.reschedule(asyncio.get_running_loop().time() + HANG_UP_AFTER_S)
                elif forward and reply.begun:
                    await forward(self)
        if not reply.finished:
            raise Failure(Fault.BROKEN, "its stream stopped before the answer was complete")

    def take_unsent(self) -> bytes:
        if self._streams and self.first_sent_at is None:
            self.first_sent_at = time.monotonic()
        unsent, self._unsent = self._unsent, []
        return b"".join(unsent)

    async def deliver(self, line: Line, rest: bytes) -> None:
        """`rest` is what was last taken of a finished reply."""
        line.name(self.endpoint.model)
        if self._streams:
            await line.stream(rest + self.reply.closing(self.usage), more=False)
        else:
            await line.whole(200, rest, {})
