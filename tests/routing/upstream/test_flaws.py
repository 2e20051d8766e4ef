import pytest

from routing.upstream.flaws import flaw_in
from routing.upstream.protocols import CHAT
from tests.support.provider import envelope

NODE = {"$defs": {"node": {"type": "array", "items": {"$ref": "#/$defs/node"}}}, "$ref": "#/$defs/node"}
DOUBLING = {f"d{at}": {"allOf": [{"$ref": f"#/$defs/d{at + 1}"}] * 2} for at in range(60)} | {"d60": {}}


def flawed(schema, text, **message):
    reply = CHAT.reply({})
    reply.take_whole(envelope([{"message": {"content": text, **message}, "finish_reason": "stop"}]))
    return flaw_in(reply, {"type": "json_schema", "schema": schema}) is not None


@pytest.mark.parametrize(
    ("schema", "text", "is_flawed"),
    [
        (NODE, "[[], [[]]]", False),
        (NODE, "[[], [[1]]]", True),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "enum": ["a"]}, '"b"', True),
        ({"type": "string", "nullable": True}, "null", False),
        ({"type": "object"}, "```json\n{}\n```", True),
        ({"pattern": "^(a+)+$"}, f'"{"a" * 5000}b"', True),
        ({"type": "OBJECT"}, "1", False),
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, "1", False),
        ({"$ref": "#"}, "1", False),
        (NODE, "[" * 1000 + "]" * 1000, False),
    ],
    ids=range(10),
)
def test_a_reply_is_flawed_only_where_it_surely_breaks_its_schema(schema, text, is_flawed):
    assert flawed(schema, text) is is_flawed


def test_a_marked_refusal_need_not_fit():
    assert not flawed({"type": "object"}, None, refusal="I cannot help with that.")


def test_no_reference_is_fetched(tmp_path):
    (target := tmp_path / "schema.json").write_text('{"type": "string"}')
    assert not flawed({"$ref": target.as_uri()}, "1")
