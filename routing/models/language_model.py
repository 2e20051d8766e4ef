from functools import lru_cache
from operator import attrgetter
from typing import Any

from django.core.validators import MinValueValidator
from django.db import models
from simple_history.models import HistoricalRecords

from routing.engine.costs import PRICE_KEYS, Prices, prices_of

LONG_PROMPT_KEYS = ("above_tokens", *PRICE_KEYS)  # Each is a field, after "long_".


def _optional_price(name: str, help_text: str) -> "models.FloatField[float | None, float | None]":
    return models.FloatField(name, null=True, blank=True, validators=[MinValueValidator(0)], help_text=help_text)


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
    base_url = models.CharField(
        "base URL", max_length=500, blank=True, help_text="An OpenAI-compatible endpoint. Only the gateway calls it."
    )
    upstream_model = models.CharField(
        max_length=200, blank=True, help_text="The name that the endpoint knows. Empty: the model's name."
    )
    api_key_env = models.CharField(
        "API key variable",
        max_length=100,
        blank=True,
        help_text="The environment variable that holds the endpoint's key. The key itself is never stored.",
    )
    supports_tools = models.BooleanField(default=True)
    supports_images = models.BooleanField(default=True)
    supports_structured_output = models.BooleanField(default=True)
    max_concurrency = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1)], help_text="Open gateway calls. Empty: no limit."
    )
    timeout_s = models.FloatField(
        "timeout",
        default=120,
        validators=[MinValueValidator(0.01)],
        help_text="Seconds of silence from the endpoint before the gateway gives up on it.",
    )
    enabled = models.BooleanField(default=True, help_text="Switch off to stop all traffic to this model at once.")
    retired = models.BooleanField(default=False, help_text="A retired model gets no traffic and keeps its history.")
    revision = models.PositiveIntegerField(default=1, editable=False)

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
            moved = stored.base_url and stored.base_url != self.base_url
            self.revision = stored.revision + bool(moved or stored.upstream_name != self.upstream_name)
        super().save(*args, **kwargs)

    @property
    def upstream_name(self) -> str:
        return self.upstream_model or self.name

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


_price_fields = attrgetter(*PRICE_KEYS, *(f"long_{key}" for key in LONG_PROMPT_KEYS))


@lru_cache(maxsize=4096)  # Every call is priced, and prices seldom change.
def _prices(fields: tuple[float | None, ...]) -> Prices:
    ordinary, long = fields[: len(PRICE_KEYS)], fields[len(PRICE_KEYS) :]
    long_prompts = dict(zip(LONG_PROMPT_KEYS, long, strict=True)) if long[0] else None
    return prices_of(dict(zip(PRICE_KEYS, ordinary, strict=True), long_prompts=long_prompts))
