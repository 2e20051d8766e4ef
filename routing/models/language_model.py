from typing import Any

from django.core.validators import MinValueValidator
from django.db import models
from simple_history.models import HistoricalRecords

from routing.engine.costs import TOKENS_PER_PRICE, Prices


class LanguageModel(models.Model):
    name = models.CharField(max_length=200, unique=True)
    input_usd_per_mtok = models.FloatField(
        "input price", validators=[MinValueValidator(0)], help_text="USD per million tokens. 0 is a valid price."
    )
    output_usd_per_mtok = models.FloatField(
        "output price", validators=[MinValueValidator(0)], help_text="USD per million tokens."
    )
    cached_input_usd_per_mtok = models.FloatField(
        "cached input price",
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="USD per million tokens read from the prompt cache. Empty: the input price.",
    )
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
    def prices(self) -> Prices:
        return Prices(self.input_usd_per_mtok, self.output_usd_per_mtok)

    def cost_usd(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """`cached_tokens` lie inside `input_tokens`."""
        cached_price = self.cached_input_usd_per_mtok
        return (
            (input_tokens - cached_tokens) * self.input_usd_per_mtok
            + cached_tokens * (self.input_usd_per_mtok if cached_price is None else cached_price)
            + output_tokens * self.output_usd_per_mtok
        ) / TOKENS_PER_PRICE

    def cache_saving_usd(self, tokens: float) -> float:
        """What reading `tokens` from the prompt cache saves."""
        return max(self.cost_usd(tokens, 0) - self.cost_usd(tokens, 0, tokens), 0.0)
