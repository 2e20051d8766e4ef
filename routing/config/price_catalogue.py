"""List prices and context sizes from the catalogue that ships with genai-prices. Nothing is fetched."""

from dataclasses import dataclass
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from routing import clock
from routing.engine.costs import PRICE_KEYS

Price = Decimal | TieredPrices | None

_LISTED_AS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


@dataclass(frozen=True)
class Listing:
    provider: str
    model: str
    settings: dict[str, float | None]  # By the name of the model's field. None: the catalogue has no such price.


def find_listing(model: str, base_url: str = "") -> Listing | None:
    """The endpoint's own listing where the catalogue knows the endpoint, or else that of the model's maker."""
    # A proxy such as LiteLLM puts the provider before a slash.
    provider_id, _, bare = model.partition("/")
    attempts = [(model, None, base_url), (bare, provider_id, None), (model, None, None)]
    for name, by_id, by_url in attempts:
        if not name or by_url == "":
            continue
        try:
            provider, info = get_snapshot().find_provider_model(name, None, by_id, by_url)
        except LookupError:
            continue
        listed = info.get_prices(clock.now())
        prices = dict(zip(PRICE_KEYS, (getattr(listed, name) for name in _LISTED_AS), strict=True))
        if listed.input_mtok is not None and listed.output_mtok is not None:
            return Listing(provider.name, info.id, _settings(prices) | {"context_tokens": info.context_window})
    return None


def _settings(prices: dict[str, Price]) -> dict[str, float | None]:
    """A model has one tier for long prompts. Of several, the first is taken."""
    starts = (tier.start for price in prices.values() if isinstance(price, TieredPrices) for tier in price.tiers)
    above = min(starts, default=None)
    long = {f"long_{key}": _price_above(price, above) if above else None for key, price in prices.items()}
    return {key: _price_above(price, -1) for key, price in prices.items()} | long | {"long_above_tokens": above}


def _price_above(price: Price, tokens: int) -> float | None:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= tokens), price.base)
    return None if price is None else float(price)
