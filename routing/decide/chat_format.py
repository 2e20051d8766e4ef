"""Reads a request in the format of Chat Completions, which the gateway and the route API both take."""

from collections.abc import Mapping
from typing import Any

import orjson

from routing.decide.request import RouterRequest
from routing.prompts import BYTES_PER_TOKEN, estimate_tokens, text_of
from routing.upstream.quirks import LIMIT_FIELDS

TOKENS_PER_IMAGE = 800  # Providers charge from under a hundred to a few thousand.


def read_chat(body: Mapping[str, Any]) -> RouterRequest:
    """`body["messages"]` is a list of objects. Nothing else in it is trusted to have its shape."""
    messages, tools, shape = body["messages"], body.get("tools") or body.get("functions"), body.get("response_format")
    text, images = text_of(messages), _images_in(messages)
    needs = {
        "supports_tools": tools or any(message.get("role") == "tool" for message in messages),
        "supports_images": images,
        "supports_structured_output": isinstance(shape, dict) and shape.get("type") != "text",
    }
    schema_bytes = sum(len(orjson.dumps(schema)) for schema in (tools, shape) if schema)
    return RouterRequest(
        text=text,
        messages=messages,
        input_tokens=estimate_tokens(text) + schema_bytes // BYTES_PER_TOKEN + images * TOKENS_PER_IMAGE,
        max_output_tokens=max(limit if type(limit := body.get(name)) is int else 0 for name in LIMIT_FIELDS),
        needs=[ability for ability, needed in needs.items() if needed],
        many_choices=type(count := body.get("n")) is int and count > 1,
    )


def _images_in(messages: list[dict[str, Any]]) -> int:
    contents = (content for message in messages if isinstance(content := message.get("content"), list))
    return sum(isinstance(part, dict) and part.get("type") == "image_url" for parts in contents for part in parts)
