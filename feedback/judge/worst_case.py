"""The most that a call can cost. The judge, trials and evaluations all set this aside under their cap first."""

from typing import Any

from routing.engine.costs import Prices, Tokens
from routing.prompts.tokens import BYTES_PER_TOKEN
from routing.verdicts.hearing import expected_tokens

HIDDEN_TOKENS = 256  # Providers add a template, and some a system prompt.


def most_usd(prices: Prices, estimated_tokens: int, max_tokens: int) -> float:
    """At worst every byte is a token, and is written to a cache that costs more than input."""
    sent = estimated_tokens * BYTES_PER_TOKEN + HIDDEN_TOKENS
    return max(prices.usd(Tokens(sent, max_tokens, written=written)) for written in (0, sent))


def most_verdict_usd(prices: Prices, question: dict[str, Any]) -> float:
    return most_usd(prices, int(expected_tokens(question).input), question["max_tokens"])


def most_scoring_usd(prices: Prices, question: dict[str, Any] | None, reply_tokens: int) -> float:
    """A verdict on a reply that `question` does not hold yet. Without a question, no verdict is asked for."""
    return most_verdict_usd(prices, question) + most_usd(prices, reply_tokens, 0) if question else 0
