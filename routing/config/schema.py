"""The TOML format of models and tasks. Free of Django, so that replay reads it too."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StrictBool, model_validator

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
EMPTY_IS_LIST = BeforeValidator(lambda value: [] if value == "" else value)
EMPTY_IS_TABLE = BeforeValidator(lambda value: {} if value == "" else value)
Protocols = Annotated[list[Literal["chat", "responses", "messages"]], EMPTY_IS_LIST]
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


class ShortEndpoint(Table):
    """What a model with one endpoint may give among its own keys."""

    base_url: Text = ""
    api_key_env: Text = ""
    max_concurrency: Annotated[Count | None, EMPTY_IS_NONE] = None
    headers: Annotated[dict[Text, Text], EMPTY_IS_TABLE] = {}
    query: Annotated[dict[Text, Text], EMPTY_IS_TABLE] = {}


class EndpointConfig(ShortEndpoint):
    base_url: Annotated[Text, Field(min_length=1)]
    upstream_model: Text = ""
    protocols: Protocols = []


class ModelConfig(ShortEndpoint, PriceConfig):
    cache_write_lifetimes: Annotated[dict[Text, Price], EMPTY_IS_TABLE] = {}
    long_prompts: Annotated[LongPrompts | None, EMPTY_IS_NONE] = None
    context_tokens: Annotated[Count | None, EMPTY_IS_NONE] = None
    endpoints: Annotated[list[EndpointConfig], EMPTY_IS_LIST] = []
    upstream_model: Text = ""
    version: Text = ""
    protocols: Protocols = []
    parameters: Annotated[dict[Text, JsonValue], EMPTY_IS_TABLE] = {}
    drop_parameters: Annotated[list[Text], EMPTY_IS_LIST] = []
    supports_tools: StrictBool = True
    supports_images: StrictBool = True
    supports_structured_output: StrictBool = True
    timeout_s: Number = 120
    enabled: StrictBool = True
    retired: StrictBool = False

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if self.endpoints and (beside := [key for key in ShortEndpoint.model_fields if getattr(self, key)]):
            raise ValueError(f"with endpoints, give {' and '.join(beside)} on each endpoint, and not on the model")
        return self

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
