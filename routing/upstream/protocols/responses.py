"""OpenAI's Responses API."""

from typing import Any

from routing.prompts.chat import read_messages, text_of
from routing.prompts.messages import Message, ToolCall
from routing.prompts.request import RouterRequest
from routing.upstream.documents import write_json
from routing.upstream.failures import Failure, Fault, failure_from
from routing.upstream.protocols.base import HELD_BY_PROVIDER, Body, Protocol, any_set, plain_messages, tool_types
from routing.upstream.replies import ModelReply, Reported, count, objects, table
from routing.upstream.sse import DONE, named_event

LOGPROBS = "message.output_text.logprobs"
_CLIENT_TOOLS = {"function", "custom", "namespace", "computer", "computer_use_preview", "local_shell", "apply_patch"}
_HELD = ("previous_response_id", "conversation", "prompt")
_ENDS = ("response.completed", "response.incomplete")
_NOT_YET_CONTENT = ("message", "reasoning")  # Such an item opens before the model has written anything.


def _call(item: dict[str, Any]) -> ToolCall | None:
    """If the item asks the client to run a tool, or to approve one."""
    kind = f"{item.get('type')}"
    if not ((kind.endswith("_call") and "call_id" in item) or kind == "mcp_approval_request"):
        return None
    if type(arguments := item.get("arguments")) is not str:
        given = arguments or item.get("input") or item.get("action") or item.get("operation") or ""
        arguments = given if isinstance(given, str) else write_json(given).decode()
    return ToolCall(f"{item.get('call_id') or item.get('id')}", f"{item.get('name') or kind}", arguments)


def _messages(items: list[dict[str, Any]]) -> list[Message]:
    """The items of one reply make one message."""
    messages: list[Message] = []
    said: list[str] = []
    calls: list[ToolCall] = []
    for item in items:
        if "role" in item:
            (message,) = read_messages([item])
            if message.role == "assistant":
                said.append(message.text)
                calls += message.calls
                continue
        elif call := _call(item):
            calls.append(call)
            continue
        elif call_id := item.get("call_id") or item.get("approval_request_id"):
            message = Message("tool", text_of(item.get("output")), (), f"{call_id}")
        else:
            continue
        if said or calls:
            messages.append(Message("assistant", "".join(said), calls))
            said, calls = [], []
        messages.append(message)
    return [*messages, Message("assistant", "".join(said), calls)] if said or calls else messages


def _references(items: list[dict[str, Any]]) -> list[str]:
    return [
        str(item.get("id"))
        for item in items
        if (kind := item.get("type")) == "item_reference" or (kind is None and "role" not in item)
    ]


def _signatures(items: list[dict[str, Any]]) -> list[str]:
    """Reasoning is sent back encrypted, or else by the id under which the provider keeps it."""
    return [
        found
        for item in items
        if item.get("type") in ("reasoning", "compaction")
        for name in (("encrypted_content",) if item.get("content") else ("id", "encrypted_content"))
        if isinstance(found := item.get(name), str) and found
    ]


def _hosted_stores(tools: list[dict[str, Any]]) -> list[str]:
    """What a hosted tool searches or runs in is one account's, as a file is."""
    names: list[Any] = []
    for tool in tools:
        names += found if type(found := tool.get("vector_store_ids")) is list else [tool.get("container")]
    return [name for name in names if type(name) is str]


class ResponsesReply(ModelReply):
    def _reported(self, usage: dict[str, Any]) -> Reported:
        details = table(usage.get("input_tokens_details"))
        return Reported(
            count(usage, "input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "total_tokens"),
            count(details, "cached_tokens"),
            count(details, "cache_write_tokens"),
            details.get("cache_write_tokens_details"),
        )

    def take_whole(self, reply: Any) -> None:
        self.reported_usage = table(table(reply).get("usage"))
        self._check(reply)
        if not isinstance(reply.get("output"), list):
            raise Failure(Fault.BROKEN, "its reply has no output")
        if (status := reply.get("status")) in ("failed", "cancelled"):
            raise Failure(Fault.BROKEN, f"its response is {status}")
        self._adopt(reply)
        if reply["output"]:  # Some streams close without repeating it.
            self._said, self._calls, self.logprobs = [], [], []
        for item in objects(reply["output"]):
            self._take_item(item)
            for part in objects(item.get("content")) if item.get("type") == "message" else ():
                self._said.append(str(part.get("text") or part.get("refusal") or ""))
                self._refused |= part.get("type") == "refusal"
                if logprobs := part.get("logprobs"):
                    self._take_logprobs(logprobs)
                    self._hide_logprobs(part)
        self._end(table(reply.get("incomplete_details")).get("reason") or status)
        self.begun, self.finished = self.begun or bool(self.content.strip()), True

    def take_event(self, event: Any) -> bytes:
        if event is DONE:
            self.done = True
            return b""
        self._check(event)
        kind = event.get("type")
        if delta := event.get("delta"):
            said = kind in ("response.output_text.delta", "response.refusal.delta")
            (self._said if said else self._unsaid).append(str(delta))
            self.begun = True
        elif kind in _ENDS:
            response = event["response"] = table(event.get("response"))
            response["output"] = response.get("output") or []
            self.take_whole(response)
            self.done = True
        elif kind == "response.failed":
            self.reported_usage = table(table(event.get("response")).get("usage"))
            raise failure_from(200, event.get("response"))
        elif "response" in event:
            self._adopt(table(event["response"]))
            self.begun = self.begun or bool(self.request.get("background"))  # Its client needs the id at once.
        elif kind == "response.output_item.done":
            self._take_item(item := table(event.get("item")))
            for part in objects(item.get("content")):
                self._hide_logprobs(part)
        elif kind == "response.output_item.added":
            self.begun = self.begun or table(event.get("item")).get("type") not in _NOT_YET_CONTENT
        if event.get("logprobs") or "part" in event:
            self._hide_logprobs(table(event.get("part")) or event)
        return named_event(event)

    def _adopt(self, response: dict[str, Any]) -> None:
        """The client knows a response by its decision's id."""
        if self.request.get("store") is not False:
            self.stored_as = str(response.get("id"))
        response["id"] = self.id
        if response.get("previous_response_id"):
            response["previous_response_id"] = self.request.get("previous_response_id")

    def _take_item(self, item: dict[str, Any]) -> None:
        self.signatures += _signatures([item])
        if self.stored_as and isinstance(name := item.get("id"), str):
            self.stored_items.append(name)
        if call := _call(item):
            self._calls.append(call)
            self.free_text_calls |= item.get("type") != "function_call"
        self.begun = self.begun or item.get("type") not in _NOT_YET_CONTENT

    def _hide_logprobs(self, holder: dict[str, Any]) -> None:
        if holder.get("logprobs") and LOGPROBS not in str(self.request.get("include")):
            holder["logprobs"] = []


class Responses(Protocol):
    name, title, path, items = "responses", "the Responses API", "/responses", "input"
    limit_fields, reply = ("max_output_tokens",), ResponsesReply
    _not_repeated = ("stream", "stream_options", "metadata")

    def items_problem(self, body: Body) -> str | None:
        if isinstance(body.get("input"), str) or (not body.get("input") and any_set(body, *_HELD)):
            return None
        return super().items_problem(body) and "it should be text, or a list of one or more objects"

    def read(self, body: Body) -> RouterRequest:
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        lists = (found for item in items if type(found := item.get("content") or item.get("output")) is list)
        parts = [part for found in lists for part in objects(found)]
        opening = [Message("system", text_of(text))] if (text := body.get("instructions")) else []
        referred = _references(items)
        messages = [*opening, *[HELD_BY_PROVIDER] * bool(referred or any_set(body, *_HELD)), *_messages(items)]
        images = [part for part in parts if part.get("type") == "input_image"]
        request = self._request(body, messages, images, body.get("tools"))
        request.files = [name for part in parts if isinstance(name := part.get("file_id"), str)]
        if tools := body.get("tools"):
            request.files += _hosted_stores(objects(tools))
        request.signature = signed[-1] if (signed := _signatures(items)) else None
        request.stored_items = referred
        request.previous_response = str(body.get("previous_response_id") or "") or None
        if conversation := body.get("conversation"):
            request.stored_conversation = str(table(conversation).get("id", conversation))
        return request

    def acts(self, body: Body) -> bool:
        if any_set(body, "background", "conversation", "prompt") or not _CLIENT_TOOLS.issuperset(tool_types(body)):
            return True
        return bool(table(body.get("prompt_cache_options")).get("prewarm"))

    def format_of(self, body: Body) -> Body:
        return table(table(body.get("text")).get("format"))

    def question(self, asked: Body) -> dict[str, Any]:
        items = [{"role": each.role, "content": each.text} for each in plain_messages(asked)]
        body = {"input": items, "max_output_tokens": asked["max_tokens"], "store": False}
        if shape := asked.get("response_format"):
            body["text"] = {"format": {"type": "json_schema", **shape["json_schema"]}}
        return body

    def with_logprobs(self, body: Body) -> Body:
        included = body.get("include") or []
        return (
            body
            if not isinstance(included, list) or LOGPROBS in included
            else {**body, "include": [*included, LOGPROBS]}
        )

    def continuing(self, body: Body, stored_as: str | None) -> Body:
        return {**body, "previous_response_id": stored_as}

    def repeatable(self, body: Body) -> dict[str, Any]:
        return super().repeatable(body) | {"store": False}

    def error_event(self, status: int, error: Body) -> bytes:
        # The protocol has these fields at the top, and OpenAI's SDK raises only for an "error".
        return named_event({**error, "type": "error", "sequence_number": 0, "error": error})
