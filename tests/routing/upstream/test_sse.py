from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.engine.costs import Tokens
from routing.upstream import sse as events
from routing.upstream.failures import Failure, failure_from
from routing.upstream.protocols import PROTOCOLS
from routing.upstream.sse import EventParser

repeatable = settings(derandomize=True, max_examples=150, deadline=None, database=None)
lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), max_size=12)
cuts = st.lists(st.integers(0, 200), max_size=30)
NAMES = "choices delta message content tool_calls function name index finish_reason usage prompt_tokens error code"
NAMES += " type text id call_id output source signature"
HOLDERS = ("delta", "item", "response", "message", "content_block", "usage")
KINDS = ["message_start", "message_delta", "content_block_start", "content_block_delta", "tool_use", "tool_result"]
KINDS += [f"response.{name}" for name in ("created", "completed", "failed", "output_item.done")] + ["function_call"]
documents = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.sampled_from(["", "stop", "error", *KINDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=4),
    max_leaves=12,
)


def parsed(stream, cuts=()):
    parser, bounds = EventParser(), [0, *sorted(cuts), None]
    return [data for start, end in pairwise(bounds) for data in parser.feed(stream[start:end])] + parser.close()


@repeatable
@given(st.lists(st.lists(lines, min_size=1, max_size=3), max_size=5), st.sampled_from(["\n", "\r\n", "\r"]), cuts)
def test_events_come_out_as_they_went_in(sent, newline, cuts):
    written = (line for data in sent for line in (": ping", "event: x", *(f"data: {each}" for each in data), ""))
    stream = ("\ufeff" + newline.join(written)).encode()
    assert parsed(stream, cuts) == ["\n".join(data).encode() for data in sent]


@repeatable
@given(st.lists(st.sampled_from([b"data", b":", b" ", b"\r", b"\n"]) | st.binary(max_size=3), max_size=60), cuts)
def test_where_any_bytes_are_cut_changes_nothing(pieces, cuts):
    stream = b"".join(pieces)
    assert parsed(stream, cuts) == parsed(stream) == parsed(stream, range(len(stream)))


@repeatable
@given(documents, documents, st.integers(200, 599), st.sampled_from(KINDS))
def test_any_json_is_an_answer_or_a_failure(document, part, status, kind):
    failure_from(status, document)
    chat = {"choices": [{"delta": part, "message": part}], "usage": part}
    others = {"type": kind, "content": [part], "output": [part], **dict.fromkeys(HOLDERS, part)}
    for protocol, reply in product(PROTOCOLS.values(), (document, {"choices": [document]}, chat, others)):
        for items in ([part], [{"role": "user", "content": [part]}]) if isinstance(part, dict) else ():
            protocol.read({**others, "tools": part, protocol.items: items})
        for take in (protocol.reply.take_whole, protocol.reply.take_event):
            answer = protocol.reply({})
            try:
                take(answer, reply)
            except Failure:
                continue
            assert min(answer.usage(lambda: Tokens(1, 0)).tokens) >= 0
            assert isinstance(answer.text, str)


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        parsed(b"data: " + b"x" * 200, range(0, 200, 10))
