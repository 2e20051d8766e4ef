"""A client's request, in any protocol: its body, checked as far as the gateway reads it, and our headers."""

import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson

from routing.decide.tags import parse_tags
from routing.http.asgi import AsgiScope
from routing.http.bodies import limit_messages
from routing.http.errors import Refusal
from routing.models import Task
from routing.models.links import MAX_ID_CHARS
from routing.prompts.request import RouterRequest
from routing.upstream.client import Call
from routing.upstream.protocols.base import Protocol

PASSED_QUERY = {"beta", "include", "include[]", "stream", "starting_after", "after", "limit", "order"}
_ID_HEADERS = ("X-Slar-Reference", "X-Slar-Conversation", "X-Slar-User", "X-Slar-Replaces")
_OTHER_HEADERS = ("X-Slar-Trace-Seed", "X-Slar-Tags", "X-Slar-Allow", "X-Slar-Question")
_HEADERS = {
    name.lower().encode(): name for name in (*_ID_HEADERS, *_OTHER_HEADERS, "traceparent", "x-stainless-retry-count")
}
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


@dataclass(slots=True)
class GatewayRequest:
    protocol: Protocol
    body: dict[str, Any]  # As the client sent it, with its messages and tools written out.
    call: Call  # As endpoints get it.
    request: RouterRequest
    acts: bool  # At the provider, so it is never sent again for a better reply, or in a trial.
    replaces: str | None = None

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    def may_draft(self, task: Task) -> bool:
        """A request that offers tools may turn out to be a step, and no step is made twice."""
        request = self.request
        tied = self.acts or request.is_bound or "supports_tools" in request.needs
        return not (tied or request.many_choices or self.replaces or (self.streams and not task.cascade_streams))


def _invalid(param: str, problem: str) -> Refusal:
    return Refusal(400, "invalid_field", f"{param}: {problem}.", param=param)


def _checked_body(protocol: Protocol, raw: bytes) -> dict[str, Any]:
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise Refusal(400, "invalid_json", f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Refusal(400, "invalid_json", "The body should be a JSON object.")
    if not isinstance(body.get("model"), str):
        raise _invalid("model", "it should be a task's slug, as /v1/models lists them")
    if isinstance(items := body.get(protocol.items), list):
        limit_messages(items, protocol.items)
    if problem := protocol.items_problem(body):
        raise _invalid(protocol.items, problem)
    if not isinstance(body.get("stream"), bool | None):
        raise _invalid("stream", "it should be true or false")
    if not isinstance(body.get("stream_options"), dict | None):
        raise _invalid("stream_options", "it should be an object")
    return body


def _written(body: dict[str, Any]) -> dict[str, Any]:
    """Its messages and tools are written out once, however many endpoints get them, and take less memory so."""
    try:
        large = {name: orjson.dumps(body[name]) for name in ("messages", "input", "tools") if name in body}
        orjson.dumps([[body | dict.fromkeys(large)]])  # The library reads deeper nesting than it writes.
    except orjson.JSONEncodeError:
        raise Refusal(400, "invalid_json", "The body is nested too deeply.") from None
    return body | large


def call_of(scope: AsgiScope, protocol: Protocol, body: dict[str, Any]) -> Call:
    """With the headers and the query that belong to the protocol. No others reach an endpoint."""
    headers = {}
    for name in protocol.passed_headers:
        if value := b",".join([value for key, value in scope["headers"] if key == name.encode()]):
            headers[name] = value.decode("ascii", errors="ignore")
    if not (query := scope["query_string"]):
        return Call(protocol, body, headers)
    return Call(
        protocol, body, headers, [pair for pair in parse_qsl(query.decode("latin-1")) if pair[0] in PASSED_QUERY]
    )


def _our_headers(scope: AsgiScope) -> dict[str, str]:
    """Of one that is repeated the last counts, but each X-Slar-Allow adds to the list."""
    found: dict[str, str] = {}
    for key, value in scope["headers"]:
        if name := _HEADERS.get(key):
            text = value.decode(errors="replace").strip()
            found[name] = f"{found[name]},{text}" if name == "X-Slar-Allow" and name in found else text
            if name in _ID_HEADERS and len(text) > MAX_ID_CHARS:
                raise _invalid(name, f"it should have at most {MAX_ID_CHARS} characters")
    return found


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _reference(headers: dict[str, str]) -> str | None:
    """Failing a reference, the id of the request's trace, since that is what a Langfuse score names."""
    if reference := headers.get("X-Slar-Reference"):
        return reference
    if seed := headers.get("X-Slar-Trace-Seed"):
        return _short_digest(seed)  # As Langfuse's SDKs derive a trace id from a seed.
    return match[1] if (match := _TRACEPARENT.match(headers.get("traceparent", ""))) else None


def _user(user: Any) -> str | None:
    if not user or not isinstance(user, str):
        return None
    return user if len(user) <= MAX_ID_CHARS and "\0" not in user else _short_digest(user)


def _tags(header: str) -> dict[str, str]:
    try:
        return parse_tags(header)
    except ValueError as error:
        raise _invalid("X-Slar-Tags", str(error)) from None


def parse_request(scope: AsgiScope, protocol: Protocol, raw: bytes) -> GatewayRequest:
    body, headers = _checked_body(protocol, raw), _our_headers(scope)
    written, request = _written(body), protocol.read(body)
    request.reference = _reference(headers)
    request.conversation = headers.get("X-Slar-Conversation") or None
    request.user = _user(headers.get("X-Slar-User") or protocol.user_of(body))
    request.retried = headers.get("x-stainless-retry-count", "0") != "0"
    request.params = {"allow": "X-Slar-Allow", "input": protocol.items}
    if tags := headers.get("X-Slar-Tags"):
        request.tags = _tags(tags)
    if (allow := headers.get("X-Slar-Allow")) is not None:
        request.allow = [name.strip() for name in allow.split(",")]
    if question := headers.get("X-Slar-Question"):
        request.question = unquote(question)
    call, replaces = call_of(scope, protocol, written), headers.get("X-Slar-Replaces") or None
    return GatewayRequest(protocol, written, call, request, protocol.acts(body), replaces)
