"""The TOML format of models and tasks. Free of Django, so that replay reads it too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Protocol

from pydantic import BeforeValidator, Field, StrictBool

from routing.input_files import Table, read_toml
from routing.shares import parse_share, parse_target

Share = Annotated[float, BeforeValidator(parse_share)]
Target = Annotated[float, BeforeValidator(parse_target)]
Price = Annotated[float, Field(ge=0, strict=True)]


class ModelConfig(Table):
    input_usd_per_mtok: Price
    output_usd_per_mtok: Price
    context_tokens: int | None = None
    base_url: str = ""
    upstream_model: str = ""
    api_key_env: str = ""
    enabled: StrictBool = True
    retired: StrictBool = False

    @property
    def serves(self) -> bool:
        return self.enabled and not self.retired


class TaskConfig(Table):
    target: Target
    models: list[str] = Field(min_length=1)
    safe_model: str | None = None
    rollout: Share = 1.0
    audit_rate: Share = 0.05
    ratings_are_random: StrictBool = False
    feedback_wait_s: float = 900
    window_days: int = 30


class Config(Table):
    models: dict[str, ModelConfig] = {}
    tasks: dict[str, TaskConfig] = {}


def read_config(path: str | Path) -> Config:
    return read_toml(path, Config)


class Priced(Protocol):
    @property
    def input_usd_per_mtok(self) -> float: ...
    @property
    def output_usd_per_mtok(self) -> float: ...


def dearest(models: Mapping[str, Priced]) -> str:
    """The name of the model that is a task's safe model until the operator names one."""
    return max(models, key=lambda name: models[name].input_usd_per_mtok + models[name].output_usd_per_mtok)
