"""What makes a reply unusable although its endpoint sent it as an answer."""

import time
from functools import lru_cache
from typing import Any

import jsonschema_rs
import orjson

from routing.upstream.documents import read_json
from routing.upstream.protocols.base import Body
from routing.upstream.replies import GOOD_ENDINGS, TO_BE_CONTINUED, ModelReply

MAX_SCHEMA_BYTES = 100_000
MAX_WORK = 10**9  # The schema's size times the reply's, which bounds a check that follows no references.
REFERENCES_S = 0.05  # Of this thread's time. They can branch without end, so after this they count as met.
_UNBOUNDED = (b'"unevaluated', b'"$dynamicRef"', b'"$recursiveRef"')


def ending_flaw(reply: ModelReply) -> str | None:
    return None if reply.ending in GOOD_ENDINGS else f"its reply ended with {reply.ending!r:.60}"


def flaw_in(reply: ModelReply, shape: Body) -> str | None:
    """`shape` is the request's format. The words never quote the reply."""
    if flaw := ending_flaw(reply):
        return flaw
    if reply.refused or reply.ending in TO_BE_CONTINUED:
        return None
    if not reply.begun:
        return "its reply is empty"
    if calls := reply.tool_calls:
        readable = reply.free_text_calls or all(_is_json(call.arguments or "{}") for call in calls)
        return None if readable else "it called a tool with arguments that are not JSON"
    if shape.get("type") in ("json_schema", "json_object"):
        if not _is_json(text := reply.content):
            return "its reply is not JSON, which the request asks for"
        if not _fits(text, shape.get("schema")):
            return "its reply breaks the request's JSON schema"
    return None


def _is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def _fits(text: str, schema: Any) -> bool:
    """True also where the schema is not one, or cannot be checked quickly: that is no fault of the model's."""
    if not isinstance(schema, dict):
        return True
    written = orjson.dumps(schema)
    if len(written) > MAX_SCHEMA_BYTES or len(written) * len(text) > MAX_WORK:
        return True
    if (validator := _validator(written)) is None:
        return True
    _InTime.until = time.thread_time() + REFERENCES_S
    try:
        return validator.is_valid(read_json(text.encode())) or time.thread_time() > _InTime.until
    except ValueError:  # It is nested more deeply than the validator reads.
        return True


class _InTime:
    """A keyword that holds until the check's time is up."""

    until = 0.0

    def __init__(self, *place: Any) -> None:
        pass

    def validate(self, instance: Any) -> None:
        if time.thread_time() > self.until:
            raise TimeoutError


def _fetch_nothing(uri: str) -> Any:
    raise LookupError(uri)


@lru_cache(maxsize=128)
def _validator(schema: bytes) -> jsonschema_rs.Draft202012Validator | None:
    if any(keyword in schema for keyword in _UNBOUNDED):
        return None
    try:
        return jsonschema_rs.Draft202012Validator(
            _prepared(orjson.loads(schema)),
            retriever=_fetch_nothing,
            keywords={"x-in-time": _InTime},
            pattern_options=jsonschema_rs.RegexOptions(),  # These match in linear time.
        )
    except ValueError, jsonschema_rs.ReferencingError:
        return None


def _prepared(schema: Any) -> Any:
    """With each reference followed only in time, and with OpenAPI's `nullable`, which providers obey."""
    if isinstance(schema, list):
        return [_prepared(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    prepared = {name: _prepared(value) for name, value in schema.items() if name != "$schema"}
    if isinstance(prepared.get("$ref"), str) and isinstance(others := prepared.get("allOf", []), list):
        prepared["allOf"] = [*others, {"if": {"x-in-time": True}, "then": {"$ref": prepared.pop("$ref")}}]
    return {"anyOf": [prepared, {"type": "null"}]} if prepared.get("nullable") is True else prepared
