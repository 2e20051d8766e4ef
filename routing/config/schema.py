"""The TOML format of models and tasks. Free of Django, so that replay reads it too."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from routing.config.input_files import Table, read_toml
from routing.config.percentages import parse_drop, parse_share, parse_target
from routing.engine.costs import TOKENS_PER_PRICE, Prices, prices_of, safe_place

MAX_USD = 1e9  # Keeps every sum of costs finite.
LEAST_PRICE = 0.001  # Under any price per million tokens, and over any price per token.


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character")
    return text


def _none_if_empty(value: Any) -> Any:
    return None if value == "" else value


def checked_price(price: float) -> float:
    if 0 < price < LEAST_PRICE:
        per_token = np.format_float_positional(price)
        raise ValueError(
            f"{per_token} looks like a price for one token. Prices are per million tokens, which would make it "
            f"{price * TOKENS_PER_PRICE:.6g}; a free model's is 0"
        )
    return price


EMPTY_IS_NONE = BeforeValidator(_none_if_empty)  # TOML has no null.
Text = Annotated[str, AfterValidator(_without_nul)]
Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True)]
Usd = Annotated[float, Field(strict=True, ge=0, le=MAX_USD)]
Price = Annotated[Usd, AfterValidator(checked_price)]
Share = Annotated[float, BeforeValidator(parse_share)]
Drop = Annotated[float, BeforeValidator(parse_drop)]
Target = Annotated[float, BeforeValidator(parse_target)]


class PriceConfig(Table):
    input_usd_per_mtok: Price
    output_usd_per_mtok: Price
    cached_input_usd_per_mtok: Annotated[Price | None, EMPTY_IS_NONE] = None
    cache_write_usd_per_mtok: Annotated[Price | None, EMPTY_IS_NONE] = None


class LongPrompts(PriceConfig):
    above_tokens: Annotated[Count, Field(ge=1)]


class ModelConfig(PriceConfig):
    long_prompts: Annotated[LongPrompts | None, EMPTY_IS_NONE] = None
    context_tokens: Annotated[Count | None, EMPTY_IS_NONE] = None
    base_url: Text = ""
    upstream_model: Text = ""
    api_key_env: Text = ""
    supports_tools: StrictBool = True
    supports_images: StrictBool = True
    supports_structured_output: StrictBool = True
    max_concurrency: Annotated[Count | None, EMPTY_IS_NONE] = None
    timeout_s: Number = 120
    enabled: StrictBool = True
    retired: StrictBool = False

    @property
    def available(self) -> bool:
        return self.enabled and not self.retired

    @property
    def prices(self) -> Prices:
        return prices_of(self.model_dump())


class TaskConfig(Table):
    target: Annotated[Target | None, EMPTY_IS_NONE] = None
    max_drop: Annotated[Drop | None, EMPTY_IS_NONE] = None
    models: list[Text]
    safe_model: Annotated[Text | None, EMPTY_IS_NONE] = None
    pinned_model: Annotated[Text | None, EMPTY_IS_NONE] = None
    rollout: Share = 1.0
    audit_rate: Share = 0.05
    ratings_are_random: StrictBool = False
    feedback_wait_s: Number = 900
    window_days: Count = 30
    store_text: Literal["audited", "all", "none"] = "audited"
    text_days: Count = 30
    monthly_budget_usd: Annotated[Usd | None, EMPTY_IS_NONE] = None
    report_tag: Text = ""
    judge_model: Annotated[Text | None, EMPTY_IS_NONE] = None
    judge_rubric: Text = ""
    judge_daily_cap_usd: Usd = 5.0
    trials: Annotated[StrictBool | None, EMPTY_IS_NONE] = None
    answer_pattern: Text = ""
    cascade: StrictBool = False
    cascade_streams: StrictBool = False
    verifier_model: Annotated[Text | None, EMPTY_IS_NONE] = None
    retired: StrictBool = False

    @model_validator(mode="after")
    def _check_pool(self) -> Self:
        if (self.target is None) == (self.max_drop is None):
            raise ValueError('give either target, such as "75%", or max_drop, such as "2%", and not both')
        if problems := pool_problems(self.models, safe_model=self.safe_model, pinned_model=self.pinned_model):
            raise ValueError("; ".join(f"{key}: {problem}" for key, problem in problems.items()))
        return self


class Config(Table):
    models: dict[Text, ModelConfig] = {}
    tasks: dict[Text, TaskConfig] = {}


def read_config(path: str | Path) -> Config:
    return read_toml(path, Config)


def pool_problems(pool: Collection[str], *, safe_model: str | None, pinned_model: str | None) -> dict[str, str]:
    """What is wrong with a pool and the models singled out of it, by key."""
    if not pool:
        return {"models": "the pool needs at least one model"}
    if len(set(pool)) < len(pool):
        return {"models": "the pool names a model twice"}
    return {
        key: f'"{name}" is not in the pool ({", ".join(pool)})'
        for key, name in {"safe_model": safe_model, "pinned_model": pinned_model}.items()
        if name is not None and name not in pool
    }


class Priced(Protocol):
    @property
    def available(self) -> bool: ...
    @property
    def prices(self) -> Prices: ...


def default_safe_model(pool: Mapping[str, Priced]) -> str:
    """The name of the dearest model that works."""
    working = [name for name, model in pool.items() if model.available] or list(pool)
    return working[safe_place([pool[name].prices for name in working])]
