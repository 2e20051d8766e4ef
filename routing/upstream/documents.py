"""The JSON that endpoints send and get."""

import json
from collections.abc import Mapping
from typing import Any

import orjson


def read_json(document: bytes) -> Any:
    """Raises ValueError. Models do produce half a surrogate pair, or a log probability of -Infinity."""
    try:
        return orjson.loads(document)
    except orjson.JSONDecodeError:
        try:
            return json.loads(document.decode(errors="replace"))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None


def write_json(document: Any) -> bytes:
    try:
        return orjson.dumps(document)
    except orjson.JSONEncodeError:
        return json.dumps(document).encode()


def write_body(body: Mapping[str, Any]) -> list[bytes]:
    """In pieces, so that fields which are written out already, as bytes, are not copied. It has at least one other.

    >>> b"".join(write_body({"messages": b"[]", "model": "m"}))
    b'{"model":"m","messages":[]}'
    """
    rest, pieces = {}, list[bytes]()
    for name, value in body.items():
        if type(value) is bytes:
            pieces += b",%s:" % orjson.dumps(name), value
        else:
            rest[name] = value
    return [write_json(rest)[:-1], *pieces, b"}"]
