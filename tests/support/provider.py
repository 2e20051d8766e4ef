"""An endpoint of all three protocols that answers, fails or stalls on cue, and keeps what it was sent."""

import asyncio
import json
import socket
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web

from tests.support import replies

USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
DONE = b"data: [DONE]\n\n"
STORED = web.AppKey("stored", dict)
CUT = object()  # The connection is dropped.


@dataclass
class Call:
    body: dict
    headers: dict
    path: str = "/v1/chat/completions"
    query: dict = field(default_factory=dict)
    hung_up: bool = False  # The caller left before the reply had ended.

    @property
    def model(self):
        return self.body["model"]

    @property
    def protocol(self):
        return {"responses": "responses", "messages": "messages"}.get(self.path.split("/")[2], "chat")


class Gate(threading.Event):
    """A step that holds the reply until the test sets it."""

    async def passed(self):
        while not self.is_set():
            await asyncio.sleep(0.05)


def chunk(finish_reason=None, *, usage=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return envelope([choice], "chat.completion.chunk", usage=usage)


def envelope(choices, kind="chat.completion.chunk", **fields):
    return {"id": "chatcmpl-theirs", "object": kind, "created": 1, "model": "theirs", "choices": choices, **fields}


def tool_call(call_id, name="weather", arguments='{"city": "Oslo"}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def sends(document, status=200, **headers):
    async def reply(request, call):
        headers_ = {name.replace("_", "-"): value for name, value in headers.items()}
        if isinstance(document, str):
            return web.Response(text=document, status=status, headers=headers_)
        return web.json_response(document, status=status, headers=headers_)

    return reply


def fails(status, message="It went wrong.", *, code=None, param=None, **headers):
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = {"error": {"message": message, "type": kind, "param": param, "code": code}}

    async def reply(request, call):
        anthropics = {"type": "error", "error": {"type": kind, "message": message}}
        return await sends(anthropics if call.protocol == "messages" else error, status, **headers)(request, call)

    return reply


def streams(*steps):
    """A step is a chunk or an event, raw bytes, a Gate or CUT."""

    async def reply(request, call):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for step in steps:
            if step is CUT:
                await asyncio.sleep(0.05)
                request.transport.close()
            elif isinstance(step, Gate):
                await step.passed()
            elif isinstance(step, bytes):
                await response.write(step)
            else:
                name = f"event: {step['type']}\n" if "type" in step else ""
                await response.write(f"{name}data: {json.dumps(step)}\n\n".encode())
        return response

    return reply


def says(text="Hello there", *, calls=(), usage=USAGE, signature=None, **fields):
    """Whole or streamed, in the request's protocol. `calls` and `usage` are given as Chat Completions has them."""

    async def reply(request, call):
        if call.protocol != "chat":
            build, events_of = replies.BY_PROTOCOL[call.protocol]
            whole = build(call.body, text, calls, usage, signature) | fields
            if call.body.get("thread") or (call.protocol == "responses" and call.body.get("store") is not False):
                request.app[STORED][whole["id"]] = whole
            return await (streams(*events_of(whole)) if call.body.get("stream") else sends(whole))(request, call)
        signed = {"reasoning_details": [{"type": "reasoning.encrypted", "data": signature}]} if signature else {}
        ending = "tool_calls" if calls else "stop"
        if not call.body.get("stream"):
            message = {"role": "assistant", "content": text} | signed | ({"tool_calls": list(calls)} if calls else {})
            choice = {"index": 0, "message": message, "finish_reason": ending}
            return web.json_response(envelope([choice], "chat.completion", usage=usage, **fields))
        words = [chunk(content=(text or "")[at : at + 6]) for at in range(0, len(text or ""), 6)]
        opened = [chunk(tool_calls=[{"index": at, **each}]) for at, each in enumerate(calls)]
        steps = [chunk(role="assistant", content="", **signed), *words, *opened, chunk(ending)]
        if usage and call.body.get("stream_options", {}).get("include_usage"):
            steps.append(envelope([], usage=usage))
        return await streams(*(step | fields for step in steps), DONE)(request, call)

    return reply


def after(gate, then=None):
    async def reply(request, call):
        await gate.passed()
        return await (then or says())(request, call)

    return reply


class Provider:
    def __init__(self):
        self.calls = []
        self.usual = defaultdict(says)  # By model: the reply once its script has run out.
        self._scripts = defaultdict(deque)
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        app = web.Application(client_max_size=2**27)
        self.stored = app[STORED] = {}  # Responses, by id.
        self.side_calls = []  # Those that ask for no reply.
        app.router.add_post("/v1/{path:chat/completions|responses|messages}", self._serve)
        app.router.add_post("/v1/{path:messages/count_tokens|responses/input_tokens}", self._count)
        app.router.add_route("*", "/v1/responses/{id}{action:(/cancel)?}", self._serve_stored)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.SockSite(self._runner, listener, backlog=2048).start())

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def script(self, model, *replies):
        self._scripts[model].extend(replies)

    @property
    def models_called(self):
        return [call.model for call in self.calls]

    async def _note(self, request, calls):
        headers = {name.title(): value for name, value in request.headers.items()}
        calls.append(call := Call(json.loads(await request.read() or "{}"), headers, request.path, dict(request.query)))
        return call

    async def _count(self, request):
        await self._note(request, self.side_calls)
        return web.json_response({"input_tokens": 42})

    async def _serve_stored(self, request):
        call = await self._note(request, self.side_calls)
        if not (response := self.stored.get(name := request.match_info["id"])):
            return await fails(404, f"Response with id '{name}' not found.")(request, call)
        if request.match_info["action"]:
            response["status"] = "cancelled"
        events = replies.response_events(response)
        return await (streams(*events) if call.query.get("stream") else sends(response))(request, call)

    async def _serve(self, request):
        call = await self._note(request, self.calls)
        previous = call.body.get("previous_response_id") or call.body.get("thread", {}).get("previous_message_id")
        if previous and previous not in self.stored:
            return await fails(400, "Previous response not found.", code="previous_response_not_found")(request, call)
        script = self._scripts[call.model]
        try:
            return await (script.popleft() if script else self.usual[call.model])(request, call)
        except asyncio.CancelledError, ConnectionError:
            call.hung_up = True
            raise

    def stop(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
