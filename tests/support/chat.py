"""Talks to the gateway as an application would: through the official SDK."""

from uuid import uuid4

import openai

from routing.models import Outcome
from tests.support.making import edit
from tests.support.waiting import eventually

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]


def user(content="Hi"):
    return {"role": "user", "content": content}


def tool_turn(message):
    """An assistant's message that calls a tool, and the tool's result."""
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": f"Sunny {uuid4()} " * 20}
    return [message.model_dump(exclude_none=True), result]


def text_in(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def outcome_of(decision_id):
    return eventually(lambda: Outcome.objects.filter(pk=decision_id).first())


class Chat:
    def __init__(self, url, secret, refresh=None):
        self._refresh = refresh
        self.options = {"base_url": f"{url}/v1", "api_key": secret, "max_retries": 0}
        self.sdk = openai.OpenAI(**self.options, http_client=openai.DefaultHttpxClient(verify=False))
        self.served_by = self.decision = None

    def __call__(self, messages="Hi", *, retries=0, headers=None, **fields):
        """`conversation`, `reference` and `allow` go as headers."""
        ours = {f"X-Slar-{name}": fields.pop(name) for name in ("conversation", "reference", "allow") if name in fields}
        raw = self.sdk.with_options(max_retries=retries).chat.completions.with_raw_response.create(
            **{"model": "support", **fields},
            messages=[user(messages)] if isinstance(messages, str) else messages,
            extra_headers=ours | (headers or {}),
        )
        self.served_by, self.decision = raw.headers["X-Slar-Model"], raw.headers["X-Slar-Decision"]
        return raw.parse()

    def edit(self, record, **fields):
        edit(record, **fields)
        self._refresh()

    @property
    def outcome(self):
        return outcome_of(self.decision)
