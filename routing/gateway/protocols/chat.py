"""What the gateway needs to know of a client's request. The rest of it is the endpoint's business."""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

import orjson

from routing.decide.chat_format import read_chat
from routing.decide.request import RouterRequest
from routing.decide.tags import parse_tags
from routing.http.asgi import AsgiScope
from routing.http.errors import Refusal
from routing.models.links import MAX_ID_CHARS

PARAMS = {"allow": "X-Slar-Allow", "input": "messages"}
# Fields that have the provider search, or call a server, by itself.
_ACTING_FIELDS = (
    "web_search_options",
    "search_parameters",
    "enable_search",
    "plugins",
    "connectors",
    "data_sources",
    "mcp_servers",
)
_NOT_REPEATED = ("stream", "stream_options", "n", "store", "metadata")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


@dataclass(slots=True)
class ChatRequest:
    body: dict[str, Any]
    request: RouterRequest

    @property
    def wants_usage(self) -> bool:
        return bool((self.body.get("stream_options") or {}).get("include_usage"))

    @property
    def repeatable(self) -> dict[str, Any] | None:
        """The request for one whole reply that leaves no trace. None if sending it again would act at the provider."""
        tools = self.body.get("tools") or []
        run_by_client = isinstance(tools, list) and all(
            isinstance(tool, dict) and tool.get("type") in ("function", "custom") for tool in tools
        )
        if not run_by_client or any(self.body.get(name) not in (None, False, []) for name in _ACTING_FIELDS):
            return None
        return {name: value for name, value in self.body.items() if name not in _NOT_REPEATED}


def _invalid(param: str, problem: str) -> Refusal:
    return Refusal(400, "invalid_field", f"{param}: {problem}.", param=param)


def _checked_body(raw: bytes) -> dict[str, Any]:
    try:
        body = orjson.loads(raw)
        if raw.count(b"[") + raw.count(b"{") > 200:
            orjson.dumps([[body]])  # It reads deeper nesting than it writes.
    except orjson.JSONDecodeError as error:
        raise Refusal(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    except orjson.JSONEncodeError:
        raise Refusal(400, "invalid_json", "The body is nested too deeply.") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "The body should be a JSON object.")
    if not isinstance(body.get("model"), str):
        raise _invalid("model", "it should be a task's slug, as /v1/models lists them")
    messages = body.get("messages")
    if not (isinstance(messages, list) and messages and all(isinstance(message, dict) for message in messages)):
        raise _invalid("messages", "it should be a list of one or more objects")
    if not isinstance(body.get("stream"), bool | None):
        raise _invalid("stream", "it should be true or false")
    if not isinstance(body.get("stream_options"), dict | None):
        raise _invalid("stream_options", "it should be an object")
    return body


def _header(headers: dict[bytes, bytes], name: str) -> str:
    return headers.get(name.lower().encode(), b"").decode(errors="replace").strip()


def _id_header(headers: dict[bytes, bytes], name: str) -> str | None:
    if len(value := _header(headers, name)) > MAX_ID_CHARS:
        raise _invalid(name, f"it should have at most {MAX_ID_CHARS} characters")
    return value or None


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _reference(headers: dict[bytes, bytes]) -> str | None:
    """Failing a reference, the id of the request's trace, since that is what a Langfuse score names."""
    if reference := _id_header(headers, "X-Slar-Reference"):
        return reference
    if seed := _header(headers, "X-Slar-Trace-Seed"):
        return _short_digest(seed)  # As Langfuse's SDKs derive a trace id from a seed.
    return match[1] if (match := _TRACEPARENT.match(_header(headers, "traceparent"))) else None


def _user(headers: dict[bytes, bytes], body: dict[str, Any]) -> str | None:
    user = _id_header(headers, "X-Slar-User") or body.get("safety_identifier") or body.get("user")
    if not user or not isinstance(user, str):
        return None
    return user if len(user) <= MAX_ID_CHARS and "\0" not in user else _short_digest(user)


def _tags(headers: dict[bytes, bytes]) -> dict[str, str]:
    try:
        return parse_tags(_header(headers, "X-Slar-Tags"))
    except ValueError as error:
        raise _invalid("X-Slar-Tags", str(error)) from None


def parse_request(scope: AsgiScope, raw: bytes) -> ChatRequest:
    body, headers = _checked_body(raw), dict(scope["headers"])
    allow = [value.decode(errors="replace") for name, value in scope["headers"] if name == b"x-slar-allow"]
    request = read_chat(body)
    request.reference = _reference(headers)
    request.conversation = _id_header(headers, "X-Slar-Conversation")
    request.user = _user(headers, body)
    request.tags = _tags(headers)
    request.allow = [name.strip() for name in ",".join(allow).split(",")] if allow else None
    request.retried = headers.get(b"x-stainless-retry-count", b"0") != b"0"
    request.question = unquote(_header(headers, "X-Slar-Question")) or None
    request.params = PARAMS
    return ChatRequest(body, request)
