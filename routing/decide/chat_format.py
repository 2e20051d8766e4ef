"""Reads a request in the format of Chat Completions, which the gateway and the route API both take."""

from collections.abc import Mapping
from typing import Any

import orjson

from routing.decide.request import RouterRequest
from routing.prompts.chat import read_messages
from routing.prompts.tokens import BYTES_PER_TOKEN, measure
from routing.upstream.quirks import LIMIT_FIELDS

TOKENS_PER_IMAGE = 800  # Providers charge from under a hundred to a few thousand.


def read_chat(body: Mapping[str, Any]) -> RouterRequest:
    """`body["messages"]` is a list of objects. Nothing else in it is trusted to have its shape."""
    tools, shape = body.get("tools") or body.get("functions"), body.get("response_format")
    messages, images = read_messages(body["messages"]), _images_in(body["messages"])
    needs = {
        "supports_tools": tools or any(message.role == "tool" for message in messages),
        "supports_images": images,
        "supports_structured_output": isinstance(shape, dict) and shape.get("type") != "text",
    }
    schema_bytes = sum(len(orjson.dumps(schema)) for schema in (tools, shape) if schema)
    tokens, repeated = measure(messages, schema_bytes // BYTES_PER_TOKEN)
    with_images = tokens + len(images) * TOKENS_PER_IMAGE
    return RouterRequest(
        messages=messages,
        input_tokens=with_images,
        repeated=repeated and repeated * tokens / with_images,
        attachments=images,
        max_output_tokens=max(limit if type(limit := body.get(name)) is int else 0 for name in LIMIT_FIELDS),
        needs=[ability for ability, needed in needs.items() if needed],
        many_choices=type(count := body.get("n")) is int and count > 1,
    )


def _images_in(messages: list[dict[str, Any]]) -> list[Any]:
    contents = (content for message in messages if isinstance(content := message.get("content"), list))
    return [part for parts in contents for part in parts if isinstance(part, dict) and part.get("type") == "image_url"]
