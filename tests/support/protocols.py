"""Asks the gateway over plain HTTP, in any of its protocols."""

import json

from tests.support.chat import outcome_of

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
ALL = list(PATHS)


def ask(api, protocol, items="Hi", *, headers=None, **fields):
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    body = {"input": items} if protocol == "responses" else {"messages": items}
    limit = {"max_tokens": 100} if protocol == "messages" else {}
    return api.post(PATHS[protocol], json={"model": "support", **body, **limit, **fields}, headers=headers)


def served_by(reply):
    assert reply.status_code == 200, reply.text
    return reply.headers["x-slar-model"]


def logged(reply):
    return outcome_of(reply.headers["x-slar-decision"])


def events_in(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
