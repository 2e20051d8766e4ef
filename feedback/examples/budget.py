"""A cap on spending that holds with many calls under way: each first sets aside the most that it can cost."""

import asyncio
from typing import Any

from feedback.judge.hearing import expected_tokens
from routing.engine.costs import Prices, Tokens
from routing.prompts.tokens import BYTES_PER_TOKEN

HIDDEN_TOKENS = 256  # Providers add a template, and some a system prompt.


def most_usd(prices: Prices, estimated_tokens: int, max_tokens: int) -> float:
    """At worst every byte is a token, and is written to a cache that costs more than input."""
    sent = estimated_tokens * BYTES_PER_TOKEN + HIDDEN_TOKENS
    return max(prices.usd(Tokens(sent, max_tokens, written=written)) for written in (0, sent))


def most_verdict_usd(prices: Prices, question: dict[str, Any]) -> float:
    return most_usd(prices, int(expected_tokens(question).input), question["max_tokens"])


class Budget:
    def __init__(self, cap_usd: float, spent_usd: float = 0) -> None:
        self.cap_usd, self.spent_usd = cap_usd, spent_usd
        self._held: list[float] = []
        self._settled = asyncio.Event()

    @property
    def committed_usd(self) -> float:
        return self.spent_usd + sum(self._held)

    async def hold(self, usd: float) -> bool:
        """Waits for calls under way to give back what they did not use. False if there is still no room."""
        while usd and self.committed_usd + usd > self.cap_usd:
            if not self._held:
                return False
            self._settled.clear()
            await self._settled.wait()
        self._held.append(usd)
        return True

    def settle(self, held_usd: float, cost_usd: float) -> None:
        self._held.remove(held_usd)
        self.spent_usd += cost_usd
        self._settled.set()
