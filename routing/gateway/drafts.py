"""The signals in a reply that has not been delivered."""

from math import exp, nan
from statistics import fmean

from routing.gateway.relay import Relay
from routing.models.reading import Draft
from routing.prompts.answers import answer_span, reads_as_refusal
from routing.upstream.replies import ModelReply


def draft_of(relay: Relay | None, pattern: str) -> Draft:
    if relay is None:
        return Draft()
    model, reply = relay.endpoint.model, relay.reply
    refused = reply.refused or reads_as_refusal(reply.content)
    return Draft(
        model.pk, model.revision, relay.usage.tokens.output, reply.cut_off, refused, confidence(reply, pattern)
    )


def confidence(reply: ModelReply, pattern: str) -> float:
    """The probability of the final answer's tokens where `pattern` finds it, and else the mean token's."""
    if not reply.logprobs:
        return nan
    if span := answer_span("".join(token for token, _ in reply.logprobs), pattern):
        total, start = 0.0, 0
        for token, logprob in reply.logprobs:
            total += logprob * (start < span[1] and start + len(token) > span[0])
            start += len(token)
        return exp(min(total, 0))
    return exp(min(fmean(logprob for _, logprob in reply.logprobs), 0))
