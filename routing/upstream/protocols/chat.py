"""OpenAI's Chat Completions. The route API and the service's own questions use its format too."""

from collections.abc import Sequence
from typing import Any

from routing.prompts.chat import calls_of, read_messages, text_of
from routing.prompts.request import RouterRequest
from routing.upstream.failures import Failure, Fault, failure_from
from routing.upstream.protocols.base import Body, Protocol, any_set, tool_types
from routing.upstream.replies import ModelReply, Reported, TokenCounts, count, objects, table
from routing.upstream.sse import DONE, event

# Fields that have the provider search, or call a server, by itself.
_ACTING = ("web_search_options", "search_parameters", "enable_search", "plugins", "connectors", "data_sources")
_REASONING = ("reasoning_content", "reasoning")
_SIGNED = {"reasoning_details", "thinking_blocks", "extra_content", "provider_specific_fields"}
_SIGNATURES = ("signature", "thought_signature", "data", "encrypted_content")


def _signatures_in(value: Any) -> list[str]:
    """Providers put them in several places of an assistant's message, each under one of a few names."""
    if isinstance(value, list):
        return [found for each in value for found in _signatures_in(each)]
    if not isinstance(value, dict):
        return []
    own = [found for name in _SIGNATURES if isinstance(found := value.get(name), str) and found]
    return own + _signatures_in([each for each in value.values() if isinstance(each, dict | list)])


def _signed_in(holder: dict[str, Any]) -> list[str]:
    return _signatures_in([value for name, value in holder.items() if name in _SIGNED])


def _last_signatures(messages: Sequence[dict[str, Any]]) -> list[str]:
    """Those of the last message that has any."""
    for message in reversed(messages):
        if message.get("role") not in ("user", "tool", "system"):
            found = [] if _SIGNED.isdisjoint(message) else _signed_in(message)
            if type(calls := message.get("tool_calls")) is list:
                for call in calls:
                    if type(call) is dict and not _SIGNED.isdisjoint(call):
                        found += _signed_in(call)
            if found:
                return found
    return []


class ChatReply(ModelReply):
    def __init__(self, request: Body, reply_id: str = "") -> None:
        super().__init__(request, reply_id)
        self._ended: dict[Any, bool] = {}  # By choice.
        self._opened: dict[Any, int] = {}  # How many tool calls each choice has opened.
        self._usage_chunk: dict[str, Any] = {}
        self._wants_usage = bool(table(request.get("stream_options")).get("include_usage"))

    def _reported(self, usage: dict[str, Any]) -> Reported:
        details = table(usage.get("prompt_tokens_details"))
        return Reported(
            count(usage, "prompt_tokens"),
            count(usage, "completion_tokens"),
            count(usage, "total_tokens"),
            count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or count(usage, "cached_tokens"),
            count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens"),
            details.get("cache_write_tokens_details") or details.get("cache_creation_token_details"),
        )

    def take_whole(self, reply: Any) -> None:
        self._check(reply)
        self.reported_usage = table(reply.get("usage"))
        if not (choices := objects(reply.get("choices"))):
            raise Failure(Fault.BROKEN, "its reply has no choices")
        for at, choice in enumerate(choices):
            message = table(choice.get("message"))
            self._take_message(message, first=not at)
            self._take_choice(choice, first=not at)
            if not at:
                if calls := calls_of(message):
                    self._calls += calls
                    self.free_text_calls = any("custom" in call for call in objects(message.get("tool_calls")))
                self.begun = bool(calls or self.content.strip() or message.get("audio") or message.get("images"))
        reply["id"], self.finished = self.id, True

    def as_events(self, reply: Any) -> list[Any]:
        self._check(reply)
        for choice in objects(reply.get("choices")):
            choice["delta"] = choice.pop("message", None)
        return [reply | {"object": "chat.completion.chunk"}, DONE]

    def take_event(self, chunk: Any) -> bytes:
        """Fills in what SDKs rely on and some servers leave out."""
        if chunk is DONE:
            self.finished, self.done = self.finished or self.begun, True
            return b""
        self._check(chunk)
        choices = chunk["choices"] = objects(chunk.get("choices"))
        for choice in choices:
            first = (index := str(choice.setdefault("index", 0))) == "0"
            if not isinstance(delta := choice.get("delta"), dict):
                delta = choice["delta"] = {}
            if len(delta) == 1 and type(content := delta.get("content")) is str and content:  # Nearly every chunk.
                (self._said if first else self._unsaid).append(content)
                self.begun = True
            else:
                self.begun = self.begun or any(value for name, value in delta.items() if name != "role")
                self._take_message(delta, first=first)
                self._take_calls(delta, index)
            if (ended := bool(choice.get("finish_reason"))) or choice.get("logprobs") or "usage" in choice:
                self._take_choice(choice, first=first)
            if ended or index not in self._ended:
                self._ended[index] = ended
                self.finished = all(self._ended.values())
        chunk["id"] = self.id
        # Usage goes out once, at the end, however often it comes.
        if usage := chunk.pop("usage", None):
            self.reported_usage = table(usage)
        if (usage_only := usage and not choices) or not self._usage_chunk.get("created"):
            self._usage_chunk = chunk
        # A client that did not ask for usage may read choices[0] of every chunk.
        return event(chunk) if choices or (self._wants_usage and not usage_only) else b""

    def closing(self, usage: TokenCounts) -> bytes:
        sent, output, *_ = usage.tokens
        estimate = {
            "prompt_tokens": sent,
            "completion_tokens": output,
            "total_tokens": sent + output,
            "estimated": True,
        }
        last = {**self._usage_chunk, "choices": [], "usage": self.reported_usage or estimate}
        return (event(last) if self._wants_usage else b"") + b"data: %s\n\n" % DONE

    def _take_choice(self, choice: dict[str, Any], *, first: bool) -> None:
        self.reported_usage = table(choice.get("usage")) or self.reported_usage
        if choice.get("error"):
            raise failure_from(200, choice)
        if first and choice.get("finish_reason"):
            self._end(choice["finish_reason"])
        if logprobs := choice.get("logprobs"):
            self._take_logprobs(table(logprobs).get("content") if first else None)
            if not self.request.get("logprobs"):
                choice["logprobs"] = None

    def _take_message(self, message: dict[str, Any], *, first: bool) -> None:
        pieces, content = self._said if first else self._unsaid, message.get("content")
        for part in content if isinstance(content, list) else [content]:
            if isinstance(text := part.get("text") if isinstance(part, dict) else part, str):
                pieces.append(text)
            elif isinstance(part, dict) and "thinking" in part:
                self._unsaid.append(text_of(part["thinking"]))
            elif isinstance(part, dict):
                pieces.append(f"[{part.get('type')}]")
        if isinstance(refusal := message.get("refusal"), str) and refusal:
            pieces.append(refusal)
            self._refused = True
        # Some servers send the same text under both names.
        self._unsaid += [text for name in _REASONING if isinstance(text := message.get(name), str)][:1]
        self.signatures += _last_signatures([message])

    def _take_calls(self, delta: dict[str, Any], index: str) -> None:
        calls = objects(delta.get("tool_calls"))
        for call, read in zip(calls or [{}], calls_of(delta | {"tool_calls": calls}), strict=False):
            self._opened[index] = self._opened.get(index, 0) + bool(read.name)
            if call.get("index") is None:
                call["index"] = max(self._opened[index] - 1, 0)
            self.free_text_calls |= "custom" in call
            opened = read.id, read.name, list[str]()
            pieces = self._arguments.setdefault(str(call["index"]), opened)[2] if index == "0" else self._unsaid
            pieces.append(read.arguments)


class Chat(Protocol):
    name, title, path, items = "chat", "Chat Completions", "/chat/completions", "messages"
    limit_fields, reply = ("max_tokens", "max_completion_tokens"), ChatReply
    _not_repeated = ("stream", "stream_options", "n", "store", "metadata")

    def read(self, body: Body) -> RouterRequest:
        given = body["messages"]
        parts = [
            part for message in given if type(content := message.get("content")) is list for part in objects(content)
        ]
        images = [part for part in parts if part.get("type") == "image_url"]
        request = self._request(body, read_messages(given), images, body.get("tools") or body.get("functions"))
        request.many_choices = type(choices := body.get("n")) is int and choices > 1
        request.files = [name for part in parts if isinstance(name := table(part.get("file")).get("file_id"), str)]
        request.signature = found[-1] if (found := _last_signatures(given)) else None
        return request

    def acts(self, body: Body) -> bool:
        return any_set(body, *_ACTING, "mcp_servers") or not {"function", "custom"}.issuperset(tool_types(body))

    def format_of(self, body: Body) -> Body:
        shape = table(body.get("response_format"))
        return shape and table(shape.get("json_schema")) | {"type": shape.get("type")}

    def question(self, asked: Body) -> dict[str, Any]:
        return dict(asked)

    def with_logprobs(self, body: Body) -> Body:
        return {**body, "logprobs": True}
