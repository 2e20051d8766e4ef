"""One call to a judge."""

from math import inf
from typing import Any, NamedTuple

from routing.engine.costs import Tokens
from routing.upstream.client import Endpoint
from routing.upstream.failures import Failure, Fault
from routing.upstream.replies import ModelReply
from routing.verdicts.questions import Material, most_input_tokens, read_reason, read_verdict


class Heard(NamedTuple):
    satisfied: bool | None  # None: the judge gave no verdict that can be read.
    cost_usd: float
    reason: str = ""  # In the judge's words, which may quote the text under review.
    error: str = ""  # Why there is no verdict, in our own words.
    tokens: Tokens = Tokens(0, 0)


def expected_tokens(question: dict[str, Any]) -> Tokens:
    return Tokens(most_input_tokens(question) // 2, 0)


async def hear(endpoint: Endpoint, question: dict[str, Any], material: Material) -> Heard:
    """Raises Failure."""
    answer, expected = await _ask(endpoint, question), expected_tokens(question)
    tokens = answer.usage(lambda: expected).tokens
    cost_usd = endpoint.model.prices.usd(tokens)
    # Only its reply shows some servers to be of a kind that silently drops what does not fit.
    if expected.input > (endpoint.context_tokens or inf):
        return Heard(None, cost_usd, error="the request did not fit its context; set its context_tokens", tokens=tokens)
    satisfied, reason = read_verdict(answer.text, *material.texts), read_reason(answer.text)
    if satisfied is not None:
        return Heard(satisfied, cost_usd, reason, tokens=tokens)
    if tokens.output >= (limit := question["max_tokens"]) or answer.cut_off:
        return Heard(
            None, cost_usd, reason, f"its reply reached the limit of {limit:,} tokens before a verdict", tokens
        )
    return Heard(None, cost_usd, reason, "its reply held no verdict" if reason else "its reply was empty", tokens)


async def _ask(endpoint: Endpoint, question: dict[str, Any]) -> ModelReply:
    """With structured output, until the endpoint has shown that it answers only without."""
    plain = {key: part for key, part in question.items() if key != "response_format"}
    if not endpoint.quirks.json_schema or plain == question:
        return await endpoint.ask(plain)
    try:
        return await endpoint.ask(question)
    except Failure as failure:
        if failure.fault is not Fault.REFUSED:
            raise
    reply = await endpoint.ask(plain)
    endpoint.quirks.json_schema = False
    return reply
