from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from django.core.validators import MinValueValidator
from django.db import models
from simple_history.models import HistoricalRecords

from routing.engine.costs import PRICE_KEYS, TOKENS_PER_PRICE, Prices, Tokens, prices_of
from routing.models.address import Address

LONG_PROMPT_KEYS = ("above_tokens", *PRICE_KEYS)  # Each is a field, after "long_".


def _optional_price(name: str, help_text: str) -> models.FloatField[float | None, float | None]:
    return models.FloatField(name, null=True, blank=True, validators=[MinValueValidator(0)], help_text=help_text)


def _short_form(key: str) -> Any:
    """A setting of the model's first endpoint, which is usually its only one."""

    def read(model: LanguageModel) -> Any:
        return getattr(Address(**model.endpoints[0]) if model.endpoints else Address(), key)

    def write(model: LanguageModel, value: Any) -> None:
        first, *others = model.endpoints or [{}]
        model.endpoints = [each for each in (stated(first | {key: value}), *others) if each]

    return property(read, write)


def stated(endpoint: Mapping[str, Any]) -> dict[str, Any]:
    """An endpoint as it is stored."""
    return {key: value for key, value in endpoint.items() if value or value == 0}


class LanguageModel(models.Model):
    name = models.CharField(max_length=200, unique=True)
    input_usd_per_mtok = models.FloatField(
        "input price", validators=[MinValueValidator(0)], help_text="USD per million tokens. 0 is a valid price."
    )
    output_usd_per_mtok = models.FloatField(
        "output price", validators=[MinValueValidator(0)], help_text="USD per million tokens."
    )
    cached_input_usd_per_mtok = _optional_price(
        "cached input price", "USD per million tokens read from the prompt cache. Empty: the input price."
    )
    cache_write_usd_per_mtok = _optional_price(
        "cache write price", "USD per million tokens written to the prompt cache. Empty: the input price."
    )
    cache_write_lifetimes = models.JSONField(
        "cache write prices by lifetime",
        default=dict,
        blank=True,
        help_text='As JSON: {"1h": 6.0}. Otherwise an hour costs twice the input price, and the rest the price above.',
    )
    long_above_tokens = models.PositiveIntegerField(
        "long prompts have over",
        null=True,
        blank=True,
        help_text="Input tokens. A longer request pays the prices below for all of its tokens. Empty: there are none.",
    )
    long_input_usd_per_mtok = _optional_price("long prompts' input price", "")
    long_output_usd_per_mtok = _optional_price("long prompts' output price", "")
    long_cached_input_usd_per_mtok = _optional_price(
        "long prompts' cached input price", "Empty: it rises as input does."
    )
    long_cache_write_usd_per_mtok = _optional_price("long prompts' cache write price", "Empty: it rises as input does.")
    context_tokens = models.PositiveIntegerField(
        "context size", null=True, blank=True, help_text="Longer requests never go to this model. Empty: no limit."
    )
    endpoints = models.JSONField(default=list, blank=True)  # The fields of each `Address` that are set.
    upstream_model = models.CharField(
        max_length=200, blank=True, help_text="The name that the endpoints know. Empty: the model's name."
    )
    version = models.CharField(
        max_length=100,
        blank=True,
        help_text="Any label. Change it to say that this is now another model, which the router then learns afresh.",
    )
    protocols = models.JSONField(default=list, blank=True)
    parameters = models.JSONField(
        default=dict, blank=True, help_text='Set on every call, as JSON: {"reasoning_effort": "low"}.'
    )
    drop_parameters = models.JSONField(default=list, blank=True)
    supports_tools = models.BooleanField(default=True)
    supports_images = models.BooleanField(default=True)
    supports_structured_output = models.BooleanField(default=True)
    timeout_s = models.FloatField(
        "timeout",
        default=120,
        validators=[MinValueValidator(0.01)],
        help_text="Seconds of silence from the endpoint before the gateway gives up on it.",
    )
    enabled = models.BooleanField(default=True, help_text="Switch off to stop all traffic to this model at once.")
    retired = models.BooleanField(default=False, help_text="A retired model gets no traffic and keeps its history.")
    revision = models.PositiveIntegerField(default=1, editable=False)

    base_url = _short_form("base_url")
    api_key_env = _short_form("api_key_env")
    max_concurrency = _short_form("max_concurrency")
    headers = _short_form("headers")
    query = _short_form("query")

    history = HistoricalRecords()

    class Meta:
        verbose_name = "model"
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(input_usd_per_mtok__gte=0, output_usd_per_mtok__gte=0), name="prices_not_negative"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if stored := LanguageModel.objects.filter(pk=self.pk).first():
            # Another model behind the same name: what was learned about the old one no longer holds.
            self.revision = stored.revision + (_identity(stored) != _identity(self))
        super().save(*args, **kwargs)

    @property
    def upstream_name(self) -> str:
        return self.upstream_model or self.name

    @property
    def addresses(self) -> list[Address]:
        return [Address(**each) for each in self.endpoints if each.get("base_url")]

    @property
    def engine_key(self) -> str:
        return f"{self.pk}:{self.revision}"

    @property
    def available(self) -> bool:
        return self.enabled and not self.retired

    @property
    def long_prompts(self) -> dict[str, float | None] | None:
        """As the configuration file has it."""
        return {key: getattr(self, f"long_{key}") for key in LONG_PROMPT_KEYS} if self.long_above_tokens else None

    @long_prompts.setter
    def long_prompts(self, table: dict[str, float | None] | None) -> None:
        for key in LONG_PROMPT_KEYS:
            setattr(self, f"long_{key}", (table or {}).get(key))

    @property
    def prices(self) -> Prices:
        return _prices(_price_fields(self))

    def usd(self, tokens: Tokens, lifetimes: Mapping[str, int] | None = None) -> float:
        """What a call costs. `lifetimes` are the parts of its cache writes, such as {"1h": 2000}."""
        prices = self.prices
        if not lifetimes:
            return prices.usd(tokens)
        input_rate, _, _, written_rate = prices.rates[bool(tokens.input > prices.long_above)]
        rise = input_rate / prices.input if prices.input else 1
        by_lifetime = {"1h": 2 * prices.input} | self.cache_write_lifetimes  # As Anthropic prices an hour.
        more = sum(lifetimes.get(name, 0) * (price * rise - written_rate) for name, price in by_lifetime.items())
        return prices.usd(tokens) + float(more) / TOKENS_PER_PRICE


_identity = attrgetter("upstream_name", "version", "parameters")
_price_fields = attrgetter(*PRICE_KEYS, *(f"long_{key}" for key in LONG_PROMPT_KEYS))


@lru_cache(maxsize=4096)  # Every call is priced, and prices seldom change.
def _prices(fields: tuple[float | None, ...]) -> Prices:
    ordinary, long = fields[: len(PRICE_KEYS)], fields[len(PRICE_KEYS) :]
    long_prompts = dict(zip(LONG_PROMPT_KEYS, long, strict=True)) if long[0] else None
    return prices_of(dict(zip(PRICE_KEYS, ordinary, strict=True), long_prompts=long_prompts))
