"""Scenarios: what goes wrong, or changes, during a replay."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from routing.config.input_files import InputError, Table, read_toml, suggest
from routing.config.schema import Count, Number, Price, Share, Target


class Judge(Table):
    """A judge model answers every audit, and reviewers answer a random share of them too."""

    passes_bad: Share = 0.0
    fails_good: Share = 0.0
    reviewed: Share = 0.0


class Check(Table):
    """The application reads each first reply, and asks again for those that it rejects."""

    catches_bad: Share
    rejects_good: Share = 0.0


class Verifier(Check):
    """A model that the cascade may pay to read a draft."""

    input_usd_per_mtok: Price
    output_usd_per_mtok: Price


class Change(Table):
    """What changes just before request `at`, for the rest of the run."""

    at: Annotated[Count, Field(ge=0)]
    model: str | None = None  # For the next five keys; by default the most used so far.
    loses_points: Annotated[Number, Field(ge=-100, le=100)] | None = None
    price_factor: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    joins: StrictBool = False  # It is out of the pool until then.
    leaves: StrictBool = False
    answers_like: str | None = None  # Its upstream is swapped for this model's, at the same price.
    target: Target | None = None
    topics: Annotated[list[str], Field(min_length=1)] | None = None  # Only these are asked.
    reporting_factor: Annotated[Number, Field(ge=0, le=1e6)] | None = None
    pause: StrictBool = False  # Traffic stops until all feedback is in.
    burst: Annotated[Count, Field(ge=0)] = 0  # So many requests come at once, before the router can learn from any.

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.model_dump(exclude_defaults=True).keys() - {"at", "model"}:
            raise ValueError("changes nothing; add a key such as loses_points, price_factor or target")
        if self.joins and self.model is None:
            raise ValueError("joins needs the name of the model")
        return self


class Scenario(Table):
    change: list[Change] = []
    audits_answered: Share = 1.0
    judge: Judge | None = None
    check: Check | None = None
    verifier: Verifier | None = None
    topic_reporting_spread: Annotated[Number, Field(ge=1, le=1e3)] = 1.0  # The keenest topic over the least keen.
    window_requests: Annotated[Count, Field(ge=1)] | None = None  # The SLA window; by default the whole run.
    update_every: Annotated[Count, Field(ge=1)] = 100

    def check_names(self, models: Collection[str], topics: Collection[str]) -> None:
        """Refuse a model or topic that the workload does not have."""
        problems = [
            f'scenario: change {number}: no {kind} "{name}" ({suggest(name, sorted(known))})'
            for number, change in enumerate(self.change, start=1)
            for kind, names, known in (
                ("model", [change.model, change.answers_like], models),
                ("topic", change.topics or [], topics),
            )
            for name in names
            if name is not None and name not in known
        ]
        if problems:
            raise InputError(*problems)


def read_scenario(path: str | Path) -> Scenario:
    """Raises InputError, which names the place and the cause."""
    return read_toml(path, Scenario)
