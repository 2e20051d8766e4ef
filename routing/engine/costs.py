"""What tokens cost. Routing, billing, the saving and replay all ask here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

import numpy as np

from routing.engine.arrays import Floats

TOKENS_PER_PRICE = 1_000_000
RUBRIC_TOKENS = 200  # Assumed: a judge reads this much beside the conversation and the answer.
VERDICT_TOKENS = 20
PRICE_KEYS = ("input_usd_per_mtok", "output_usd_per_mtok", "cached_input_usd_per_mtok", "cache_write_usd_per_mtok")

Rates = tuple[float, float, float, float]  # In the order of `Tokens`.


class Tokens(NamedTuple):
    """What one call used. Its cache reads and writes are parts of `input`, and reasoning is a part of `output`."""

    input: float
    output: float
    cached: float = 0
    written: float = 0


@dataclass(frozen=True)
class Prices:
    """USD per million tokens."""

    input: float
    output: float
    cached: float | None = None  # This and the next are the input price where they are not given.
    written: float | None = None
    long_above: float = inf  # A call with more input than this pays the `long` prices for all of its tokens.
    long: Prices | None = None

    @property
    def list_price(self) -> float:
        """Orders models from cheap to dear when nothing is known about the requests."""
        return self.input + self.output

    @cached_property
    def rates(self) -> tuple[Rates, Rates]:
        """For ordinary and for long calls. A long call's cache prices rise with its input price unless given."""
        cached, written = (self.input if price is None else price for price in (self.cached, self.written))
        long = self.long or self
        rise = long.input / self.input if self.input else 1
        long_cached = cached * rise if long.cached is None else long.cached
        long_written = (written * rise if self.input else long.input) if long.written is None else long.written
        return (self.input, self.output, cached, written), (long.input, long.output, long_cached, long_written)

    def usd(self, tokens: Tokens) -> float:
        """What a call costs.

        >>> Prices(1, 2, written=1.25).usd(Tokens(100_000, 0, written=100_000))
        0.125
        >>> Prices(1, 2, long_above=200_000, long=Prices(2, 4)).usd(Tokens(300_000, 0))
        0.6
        """
        return float(_usd(self.rates[bool(tokens.input > self.long_above)], *tokens))

    @cached_property
    def discounts_cache(self) -> bool:
        return any(cached < fresh for fresh, _, cached, _ in self.rates)

    def cache_saving_usd(self, tokens: float) -> float:
        """What reading this much from the prompt cache saves, against sending it afresh."""
        return max(self.usd(Tokens(tokens, 0)) - self.usd(Tokens(tokens, 0, cached=tokens)), 0.0)

    def times(self, factor: float) -> Prices:
        ordinary, long = (Prices(factor * i, factor * o, factor * c, factor * w) for i, o, c, w in self.rates)
        return replace(ordinary, long_above=self.long_above, long=long)


def prices_of(settings: Mapping[str, Any]) -> Prices:
    """From a model's settings, by their names in the configuration."""
    prices = Prices(*(settings[key] for key in PRICE_KEYS))
    long = settings.get("long_prompts")
    return replace(prices, long_above=long["above_tokens"], long=prices_of(long)) if long else prices


class PriceTable:
    """A pool's prices, for arrays whose last axis runs over its models."""

    def __init__(self, pool: Sequence[Prices]) -> None:
        self._ordinary, self._long = np.array([prices.rates for prices in pool]).transpose(1, 2, 0)
        self._long_above = np.array([prices.long_above for prices in pool])
        self._has_tiers = bool(np.isfinite(self._long_above).any())

    def usd(self, *tokens: Floats) -> Floats:
        """`tokens` are the four fields of `Tokens`."""
        usd = _usd(self._ordinary, *tokens)
        if self._has_tiers:
            usd = np.where(tokens[0] > self._long_above, _usd(self._long, *tokens), usd)
        return np.asarray(usd)


def _usd(rates: Any, *tokens: Any) -> Any:
    (input_rate, output_rate, cached_rate, written_rate), (sent, output, cached, written) = rates, tokens
    fresh = sent - cached - written
    return (
        fresh * input_rate + output * output_rate + cached * cached_rate + written * written_rate
    ) / TOKENS_PER_PRICE


def safe_place(pool: Sequence[Prices], named: int | None = None) -> int:
    """The safe model's place among the working models: the named one's, or else the dearest's.

    >>> safe_place([Prices(1, 2), Prices(10, 20)]), safe_place([Prices(1, 2), Prices(10, 20)], named=0)
    (1, 0)
    """
    return int(np.argmax([prices.list_price for prices in pool])) if named is None else named


@dataclass(frozen=True)
class JudgePrice:
    """USD for each verdict, and per million tokens."""

    verdict: float = 0.0
    input: float = 0.0
    output: float = 0.0

    def usd(self, read_tokens: Any) -> Any:
        """For a verdict on a conversation and an answer of this many tokens together."""
        return (
            self.verdict
            + ((read_tokens + RUBRIC_TOKENS) * self.input + VERDICT_TOKENS * self.output) / TOKENS_PER_PRICE
        )
