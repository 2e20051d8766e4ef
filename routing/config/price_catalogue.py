"""List prices and context sizes from the catalogue that ships with genai-prices. Nothing is fetched."""

from dataclasses import dataclass
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from routing import clock


@dataclass(frozen=True)
class Listing:
    provider: str
    model: str
    input_usd_per_mtok: float
    output_usd_per_mtok: float
    cached_input_usd_per_mtok: float | None
    context_tokens: int | None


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
        prices = info.get_prices(clock.now())
        input_price, output_price = _base_price(prices.input_mtok), _base_price(prices.output_mtok)
        if input_price is not None and output_price is not None:
            cached_price = _base_price(prices.cache_read_mtok)
            return Listing(provider.name, info.id, input_price, output_price, cached_price, info.context_window)
    return None


def _base_price(price: Decimal | TieredPrices | None) -> float | None:
    if price is None:
        return None
    return float(price.base if isinstance(price, TieredPrices) else price)
