"""Applying a configuration file to the store, and exporting the store as one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import tomli_w
from django.core.exceptions import ValidationError
from django.db import transaction

from routing.config.history import save_as_one_edit
from routing.config.input_files import InputError, suggest
from routing.config.schema import Config, ModelConfig, ShortEndpoint, TaskConfig, default_safe_model
from routing.config.validation import ROLES, dependant_problems, model_problems, task_problems
from routing.models import LanguageModel, Task
from routing.models.address import Address
from routing.models.language_model import stated

MAX_REASON_CHARS = 100  # simple-history's column
SHORT_FORM = ShortEndpoint.model_fields

Settings = dict[str, Any]  # As the file has them: models by name, None for no value.


@dataclass(frozen=True)
class Applied:
    """What a file did to one model or task."""

    place: str
    action: Literal["created", "updated", "unchanged"]
    changes: Mapping[str, tuple[Any, Any]]  # key: (before, after)
    kept: Settings  # Stored values, other than defaults, that the file did not mention.


@transaction.atomic
def apply_config(config: Config, *, author: str) -> list[Applied]:
    """Create or update everything in `config`, or raise InputError and change nothing.

    A key that the file leaves out keeps its stored value: a deployment must not switch a model back on, lift a pin or
    widen a rollout that an operator set in the admin.
    """
    reason = f"Applied from a file by {author}"[:MAX_REASON_CHARS]
    models = {model.name: model for model in LanguageModel.objects.select_for_update()}
    tasks = {task.slug: task for task in Task.objects.select_for_update()}
    applied = []
    with _collecting() as problems:
        for name, model_config in config.models.items():
            with _under(f"models.{name}", problems):
                applied.append(_apply_model(models.setdefault(name, LanguageModel(name=name)), model_config, reason))
    with _collecting() as problems:
        for slug, task_config in config.tasks.items():
            with _under(f"tasks.{slug}", problems):
                applied.append(_apply_task(tasks.get(slug) or Task(slug=slug), task_config, models, reason))
    # Only now, because the same file may retire a model and give its tasks another.
    with _collecting() as problems:
        for name in config.models:
            with _under(f"models.{name}", problems):
                _refuse(dependant_problems(models[name]))
    return applied


def export_config() -> str:
    """Every setting of every model and task, so that applying it restores them exactly."""
    tasks = Task.objects.select_related(*ROLES).prefetch_related("models")
    tables = {
        "models": {model.name: _without_none(_model_settings(model)) for model in LanguageModel.objects.all()},
        "tasks": {task.slug: _without_none(_task_settings(task)) for task in tasks},
    }
    return tomli_w.dumps(tables)


def _apply_model(model: LanguageModel, config: ModelConfig, reason: str) -> Applied:
    before = _model_settings(model) if model.pk else None
    given = config.model_dump(exclude_unset=True)
    short = {key: given.pop(key) for key in SHORT_FORM if key in given}
    written = [stated(each) for each in given.get("endpoints") or [short]]
    if short and not given.get("endpoints"):
        model.endpoints = given.get("endpoints", model.endpoints)
        if len(model.endpoints) > 1 and "base_url" not in short:
            _refuse({next(iter(short)): "the stored model has several endpoints; give it on each, in endpoints"})
        same = (each for each in model.endpoints if each.get("base_url") == short.get("base_url"))
        given["endpoints"] = [next(same, model.endpoints[0] if len(model.endpoints) == 1 else {}) | short]
    for key, value in given.items():
        setattr(model, key, value)
    model.endpoints = [each for each in map(stated, model.endpoints) if each]
    # The file vouches for a key and a URL that it names together, not for a half that came from the admin.
    _refuse(model_problems(model, vouched=[Address(**each) for each in written]))
    model.full_clean()
    applied = _compare(f"models.{model.name}", before, _model_settings(model), config)
    if applied.action != "unchanged":
        vars(model)["_change_reason"] = reason
        model.save()
    return applied


def _apply_task(task: Task, config: TaskConfig, models: Mapping[str, LanguageModel], reason: str) -> Applied:
    before = _task_settings(task) if task.pk else None
    given = config.model_dump(exclude_unset=True)
    pool = {name: _find(models, name, "models") for name in given.pop("models")}
    safe_model = given.get("safe_model", before and before["safe_model"])
    if safe_model not in pool:
        given["safe_model"] = default_safe_model(pool)
    given |= {"target": config.target, "max_drop": config.max_drop}  # Each replaces the other.
    for key, value in given.items():
        setattr(task, key, _find(models, value, key) if key in ROLES and value else value)
    _refuse(task_problems(task, pool.values()))
    task.full_clean()
    applied = _compare(f"tasks.{task.slug}", before, _task_settings(task, list(pool.values())), config)
    if applied.action != "unchanged":
        vars(task)["_change_reason"] = reason
        save_as_one_edit(task, lambda: task.models.set(pool.values()))
    return applied


def _find(models: Mapping[str, LanguageModel], name: str, key: str) -> LanguageModel:
    if name not in models:
        raise ValidationError({key: f'no model "{name}" in the file or the store ({suggest(name, models)})'})
    return models[name]


def _model_settings(model: LanguageModel) -> Settings:
    """One plain endpoint is given in the short form, and any others as a list."""
    settings = {key: getattr(model, key) for key in ModelConfig.model_fields}
    if len(model.endpoints) <= 1 and all(each.keys() <= SHORT_FORM.keys() for each in model.endpoints):
        return settings | {"endpoints": []}
    return settings | ShortEndpoint().model_dump()


def _task_settings(task: Task, pool: list[LanguageModel] | None = None) -> Settings:
    settings = {key: getattr(task, key) for key in TaskConfig.model_fields if key != "models"}
    cheapest_first = sorted(pool or task.models.all(), key=lambda model: (model.prices.list_price, model.name))
    return (
        {"target": task.target, "max_drop": task.max_drop, "models": [model.name for model in cheapest_first]}
        | settings
        | {role: settings[role] and settings[role].name for role in ROLES}
    )


def _without_none(settings: Settings) -> Settings:
    tables = {key: _without_none(value) for key, value in settings.items() if isinstance(value, dict)}
    return {key: "" if value is None else value for key, value in settings.items()} | tables


def _compare(place: str, before: Settings | None, after: Settings, config: ModelConfig | TaskConfig) -> Applied:
    if before is None:
        return Applied(place, "created", {}, {})
    changes = {key: (before[key], value) for key, value in after.items() if value != before[key]}
    unmentioned = after.keys() - config.model_fields_set - {"safe_model"}
    kept = {key: value for key, value in after.items() if key in unmentioned and value != getattr(config, key)}
    return Applied(place, "updated" if changes else "unchanged", changes, kept)


def _refuse(problems: dict[str, str]) -> None:
    if problems:
        raise ValidationError(dict(problems))


@contextmanager
def _collecting() -> Iterator[list[str]]:
    problems: list[str] = []
    yield problems
    if problems:
        raise InputError(*problems)


@contextmanager
def _under(place: str, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        for key, messages in error.message_dict.items():
            where = place if key in ("__all__", "name", "slug") else f"{place}.{key}"
            problems += [f"{where}: {message}" for message in messages]
