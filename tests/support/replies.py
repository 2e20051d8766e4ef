"""Replies of the Responses API and of the Messages API, whole and as the events that their providers send."""

import json
from uuid import uuid4


def _pieces(text):
    return [text[at : at + 6] for at in range(0, len(text), 6)]


def _counts(usage):
    details = usage.get("prompt_tokens_details", {})
    cached, written = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
    return usage["prompt_tokens"], usage["completion_tokens"], cached, written


def response(body, text, calls, usage, signature):
    output = []
    if signature:
        output.append({"type": "reasoning", "id": f"rs_{uuid4().hex}", "summary": [], "encrypted_content": signature})
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "role": "assistant", "status": "completed", "content": content}
        output.append({"id": f"msg_{uuid4().hex}", **message})
    output += [
        {"type": "function_call", "id": f"fc_{uuid4().hex}", "call_id": each["id"], **each["function"]}
        for each in calls
    ]
    if usage:
        sent, written_out, cached, written = _counts(usage)
        usage = {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
            "output_tokens": written_out,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sent + written_out,
        }
    return {
        "id": f"resp_{uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "completed",
        "error": None,
        "output": output,
        "usage": usage,
        "previous_response_id": body.get("previous_response_id"),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _item_events(item, place):
    if item["type"] == "message":
        (part,), place = item["content"], place | {"content_index": 0}
        return {"content": []}, [
            ("content_part.added", place | {"part": part | {"text": ""}}),
            *(("output_text.delta", place | {"delta": piece, "logprobs": []}) for piece in _pieces(part["text"])),
            ("output_text.done", place | {"text": part["text"], "logprobs": []}),
            ("content_part.done", place | {"part": part}),
        ]
    if item["type"] == "function_call":
        deltas = [("function_call_arguments.delta", place | {"delta": piece}) for piece in _pieces(item["arguments"])]
        return {"arguments": ""}, [*deltas, ("function_call_arguments.done", place | {"arguments": item["arguments"]})]
    return {}, []


def response_events(whole):
    events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for at, item in enumerate(whole["output"]):
        blank, inner = _item_events(item, {"item_id": item["id"], "output_index": at})
        events.append(("output_item.added", {"output_index": at, "item": item | blank}))
        events += [*inner, ("output_item.done", {"output_index": at, "item": item})]
    events.append((whole["status"], {"response": whole}))
    return [{"type": f"response.{kind}", "sequence_number": at, **fields} for at, (kind, fields) in enumerate(events)]


def message(body, text, calls, usage, signature):
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": signature}] if signature else []
    content += [{"type": "text", "text": text}] if text else []
    for each in calls:
        function = each["function"]
        content.append(
            {"type": "tool_use", "id": each["id"], "name": function["name"], "input": json.loads(function["arguments"])}
        )
    if usage:
        sent, written_out, cached, written = _counts(usage)
        usage = {
            "input_tokens": sent - cached - written,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": written,
            "output_tokens": written_out,
        }
    return {
        "id": f"msg_{uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "stop_sequence": None,
        "usage": usage or {},
    }


def _block_deltas(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
    if block["type"] == "tool_use":
        pieces = _pieces(json.dumps(block["input"]))
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return {"thinking": "", "signature": ""}, [
        {"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")
    ]


def message_events(whole):
    opening = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for at, block in enumerate(whole["content"]):
        blank, deltas = _block_deltas(block)
        events.append({"type": "content_block_start", "index": at, "content_block": block | blank})
        events += [{"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": at})
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": whole["usage"].get("output_tokens", 1)}
    return [*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}]


BY_PROTOCOL = {"responses": (response, response_events), "messages": (message, message_events)}
