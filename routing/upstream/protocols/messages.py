"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from routing.prompts.chat import text_of
from routing.prompts.messages import Message, Role, ToolCall
from routing.prompts.request import RouterRequest
from routing.upstream.documents import write_json
from routing.upstream.failures import STATUS_OF_TYPE, Failure, Fault
from routing.upstream.protocols.base import HELD_BY_PROVIDER, Body, Protocol, any_set, plain_messages, tool_types
from routing.upstream.replies import ModelReply, Reported, count, objects, table
from routing.upstream.sse import DONE, named_event

_CLIENT_TOOLS = ("custom", "bash_", "text_editor_", "computer_", "memory_", "browser_")
_THINKING = ("thinking", "redacted_thinking")
_TYPE_OF_STATUS = {status: name for name, status in reversed(STATUS_OF_TYPE.items())}


def _call(block: dict[str, Any]) -> ToolCall:
    return ToolCall(str(block.get("id") or ""), str(block.get("name") or ""), write_json(block.get("input")).decode())


def _signature(block: dict[str, Any]) -> list[str]:
    return [found] if isinstance(found := block.get("signature") or block.get("data"), str) and found else []


class _Conversation:
    """A request's messages, read in one pass. A tool's result becomes a message of its own."""

    def __init__(self, given: list[dict[str, Any]]) -> None:
        self.messages: list[Message] = []
        self.media: list[dict[str, Any]] = []
        self.signatures: list[str] = []
        for message in given:
            named = message.get("role")
            role: Role = "assistant" if named == "assistant" else "system" if named == "system" else "user"
            if isinstance(content := message.get("content"), str):
                self.messages.append(Message(role, content))
            else:
                self._take_blocks(role, objects(content))

    def _take_blocks(self, role: Role, blocks: list[dict[str, Any]]) -> None:
        texts, calls, results = [], [], []
        for block in blocks:
            if (kind := block.get("type")) == "text":
                texts.append(str(block.get("text")))
            elif kind == "tool_use":
                calls.append(_call(block))
            elif kind == "tool_result":
                results.append(Message("tool", text_of(block.get("content")), (), str(block.get("tool_use_id"))))
                if type(block.get("content")) is list:
                    self.media += objects(block["content"])
            elif kind in _THINKING:
                self.signatures += _signature(block)
            else:
                source = table(block.get("source"))
                texts.append(str(source.get("data")) if source.get("type") == "text" else text_of([block]))
                self.media.append(block)
        self.messages += results
        if texts or not results:
            self.messages.append(Message(role, "\n\n".join(texts), calls))


class MessagesReply(ModelReply):
    def _reported(self, usage: dict[str, Any]) -> Reported:
        fresh, cached, written = (
            count(usage, f"{name}input_tokens") for name in ("", "cache_read_", "cache_creation_")
        )
        sent = None if fresh is None else fresh + (cached or 0) + (written or 0)
        output = count(usage, "output_tokens") if self.finished else None  # Until the end it is only the first few.
        return Reported(sent, output, None, cached, written, usage.get("cache_creation"))

    def take_whole(self, reply: Any) -> None:
        self._check(reply)
        if not isinstance(reply.get("content"), list):
            raise Failure(Fault.BROKEN, "its reply has no content")
        self._adopt(reply)
        self.finished = True
        for block in objects(reply["content"]):
            if block.get("type") == "tool_use":
                self._calls.append(_call(block))
            self._take_block(block)
        self.begun = self.begun or bool(self.content.strip())
        self._end(reply.get("stop_reason"))

    def take_event(self, event: Any) -> bytes:
        if event is DONE:
            self.done = True
            return b""
        self._check(event)
        if (kind := event.get("type")) == "content_block_delta":
            self._take_delta(table(event.get("delta")), str(event.get("index")))
        elif kind == "content_block_start":
            if (block := table(event.get("content_block"))).get("type") == "tool_use":
                call = _call(block)
                self._arguments[str(event.get("index"))] = call.id, call.name, []
            self._take_block(block)
            self.begun = self.begun or bool(block.get("text"))
        elif kind == "message_start":
            self._adopt(table(event.get("message")))
        elif kind == "message_delta":
            # Running totals. Some servers write a zero for what they do not repeat.
            totals = table(event.get("usage")).items()
            self.reported_usage = self.reported_usage | {
                name: value for name, value in totals if value or name not in self.reported_usage
            }
            self._end(table(event.get("delta")).get("stop_reason"))
            self.finished = bool(self.ending)
        elif kind == "message_stop":
            self.finished = self.done = True
        return named_event(event)

    def _adopt(self, message: dict[str, Any]) -> None:
        """The client knows a message by its decision's id."""
        if self.request.get("thread"):
            self.stored_as = str(message.get("id"))
        self.reported_usage, message["id"] = table(message.get("usage")), self.id

    def _take_block(self, block: dict[str, Any]) -> None:
        if (kind := block.get("type")) == "text":
            self._said.append(str(block.get("text") or ""))
        elif kind in _THINKING:
            self._unsaid.append(str(block.get("thinking") or ""))
            self.signatures += _signature(block)
        else:
            self.begun = True

    def _take_delta(self, delta: dict[str, Any], index: str) -> None:
        if text := delta.get("text"):
            self._said.append(str(text))
        elif text := delta.get("partial_json"):
            (self._arguments[index][2] if index in self._arguments else self._unsaid).append(str(text))
        elif text := delta.get("thinking"):
            self._unsaid.append(str(text))
        else:
            self.signatures += _signature(delta)
        self.begun = self.begun or bool(text)


class Messages(Protocol):
    name, title, path, items = "messages", "the Messages API", "/messages", "messages"
    limit_fields, reply = ("max_tokens",), MessagesReply
    passed_headers = ("anthropic-version", "anthropic-beta")
    start_over = {"details": {"error_code": "thread_not_found"}}
    _not_repeated = ("stream", "metadata", "thread", "diagnostics")

    def items_problem(self, body: Body) -> str | None:
        """A thread may be continued with nothing new."""
        return None if body.get("thread") and body.get("messages") == [] else super().items_problem(body)

    def read(self, body: Body) -> RouterRequest:
        read = _Conversation(body["messages"])
        opening = [Message("system", text_of(system))] if (system := body.get("system")) else []
        if previous := table(body.get("thread")).get("previous_message_id"):
            opening.append(HELD_BY_PROVIDER)
        images = [block for block in read.media if block.get("type") == "image"]
        request = self._request(body, opening + read.messages, images, body.get("tools"))
        holders = (table(block.get("source")) or block for block in read.media)
        container = table(body.get("container")).get("id", body.get("container"))
        named = [*(holder.get("file_id") for holder in holders), container]
        request.files = [name for name in named if isinstance(name, str)]
        request.previous_response = str(previous) if previous else None
        request.signature = read.signatures[-1] if read.signatures else None
        return request

    def user_of(self, body: Body) -> Any:
        return table(body.get("metadata")).get("user_id")

    def acts(self, body: Body) -> bool:
        own_tools = all(kind.startswith(_CLIENT_TOOLS) for kind in tool_types(body))
        return (
            any_set(body, "mcp_servers", "container") or not own_tools or body.get("max_tokens") == 0
        )  # Warms a cache.

    def format_of(self, body: Body) -> Body:
        return table(table(body.get("output_config")).get("format") or body.get("output_format"))

    def question(self, asked: Body) -> dict[str, Any]:
        messages = plain_messages(asked)
        turns = [{"role": each.role, "content": each.text} for each in messages if each.role != "system"]
        body = {"messages": turns, "max_tokens": asked["max_tokens"]}
        if system := "\n\n".join(each.text for each in messages if each.role == "system"):
            body["system"] = system
        if shape := asked.get("response_format"):
            body["output_config"] = {"format": {"type": "json_schema", "schema": shape["json_schema"]["schema"]}}
        return body

    def continuing(self, body: Body, stored_as: str | None) -> Body:
        return {**body, "thread": body["thread"] | {"previous_message_id": stored_as}}

    def limited(self, body: Body, limits: Mapping[str, int]) -> Body:
        thinking, most = table(body.get("thinking")), limits["max_tokens"]
        if (count(thinking, "budget_tokens") or 0) >= most:  # The protocol refuses that.
            body = {**body, "thinking": thinking | {"budget_tokens": most * 3 // 4}}
        return super().limited(body, limits)

    def error_body(self, status: int, error: Body) -> dict[str, Any]:
        kind = _TYPE_OF_STATUS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        lost = self.start_over if error.get("code") == "response_not_found" else {}
        return {"type": "error", "error": {**error, **lost, "type": kind}}

    def error_event(self, status: int, error: Body) -> bytes:
        return named_event(self.error_body(status, error))
