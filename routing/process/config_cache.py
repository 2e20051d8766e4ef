"""All that a web process needs to route, held in memory so that a decision reads nothing remote."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np

from routing.engine.costs import Tokens
from routing.engine.inputs import Terms
from routing.engine.policy import Policy
from routing.engine.state import State
from routing.engine_inputs import pool_of, state_of, terms_of
from routing.http.errors import Refusal, unknown_decision
from routing.ids import parse_decision_id, tag_of
from routing.models import ApiKey, LanguageModel, Predictor, Scope, Snapshot, Task
from routing.models.change import CONFIGURATION
from routing.models.links import MAX_COUNT
from routing.process.spend import SettledSpend, settled_spend

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Caller:
    key: ApiKey
    task_ids: frozenset[int]  # Empty: every task.

    def reaches(self, task_id: int) -> bool:
        return not self.task_ids or task_id in self.task_ids

    def require(self, scope: Scope) -> None:
        if scope not in self.key.scopes:
            raise Refusal(403, "missing_scope", f"This key lacks the '{scope.value}' scope.")


@dataclass(slots=True)
class Learned:
    """One snapshot as loaded. `state` is None for a task that has none yet, or whose snapshot is corrupt."""

    version: int = 0
    predictor_id: int | None = None
    state: State | None = None
    corrupt: bool = False
    served: int = 0  # Turns decided by this process since it was loaded.


@dataclass(frozen=True)
class LiveTask:
    task: Task
    pool: tuple[LanguageModel, ...]
    terms: Terms
    learned: Learned
    policy: Policy

    @cached_property
    def places(self) -> Mapping[int, int]:
        """Of the pool's models, by their ids."""
        return {model.pk: at for at, model in enumerate(self.pool)}

    def expected_input(self, model: LanguageModel, estimated_tokens: int, repeated: float) -> Tokens:
        """What a model will probably bill for a request's input, by what it has reported on this task."""
        by_model = self.policy.habits.input_of(np.array(estimated_tokens, np.float64), np.array(repeated))
        sent, cached, written = (int(tokens[self.places[model.pk]]) for tokens in by_model)
        return Tokens(min(sent, MAX_COUNT), 0, min(cached, MAX_COUNT), min(written, MAX_COUNT))


@dataclass(frozen=True)
class ConfigCache:
    configuration: list[Any] = field(default_factory=list)  # The rows that it was built from.
    models: Mapping[int, LanguageModel] = field(default_factory=dict)
    tasks: Mapping[str, Task] = field(default_factory=dict)
    callers: Mapping[str, Caller] = field(default_factory=dict)  # By the digest of the secret.
    live: Mapping[str, LiveTask] = field(default_factory=dict)  # The tasks that can take requests.
    limited_keys: Mapping[int, ApiKey] = field(default_factory=dict)  # Those with a rate limit or a spend cap.
    spend: SettledSpend = field(default_factory=SettledSpend)

    def task(self, slug: str, caller: Caller, *, param: str = "task") -> Task:
        task = self.tasks.get(slug)
        if task is None:
            raise Refusal(404, "unknown_task", f"{param}: there is no task named {slug[:100]!r}.", param=param)
        if not caller.reaches(task.pk):
            raise Refusal(403, "task_not_allowed", f"{param}: this key may not use the task {slug!r}.", param=param)
        return task

    def live_task(self, slug: str, caller: Caller, *, param: str = "task") -> LiveTask:
        if self.task(slug, caller, param=param).retired:
            raise Refusal(410, "task_retired", f"{param}: the task {slug!r} is retired.", param=param)
        if slug not in self.live:
            raise Refusal(503, "empty_pool", f"Every model of the task {slug!r} is switched off.", param=param)
        return self.live[slug]

    def decision_named(self, text: str, caller: Caller) -> UUID | None:
        """None if `text` can only be an id of the application's own."""
        found = parse_decision_id(text, last_task_id=self._last_task_id)
        if found and not caller.reaches(tag_of(found).task_id):
            raise unknown_decision()
        return found

    @cached_property
    def origins(self) -> frozenset[str]:
        """Those that any key names."""
        return frozenset(origin for caller in self.callers.values() for origin in caller.key.origins.split())

    @cached_property
    def _last_task_id(self) -> int:
        return max((task.pk for task in self.tasks.values()), default=0)

    def task_by_id(self, task_id: int) -> Task | None:
        return next((task for task in self.tasks.values() if task.pk == task_id), None)


def load_config_cache(previous: ConfigCache | None = None) -> ConfigCache:
    """Read the database again, and keep whatever has not changed."""
    previous = previous or ConfigCache()
    # Read before the objects are: an edit that lands in between then shows as a change next time.
    configuration = [list(model._default_manager.order_by("pk").values_list()) for model in CONFIGURATION]
    config = previous if configuration == previous.configuration else _configured(configuration, previous)
    return with_spend(with_snapshots(config))


def with_snapshots(config: ConfigCache) -> ConfigCache:
    """Loads those that are new."""
    loaded = {live.task.pk: live for live in config.live.values()}
    versions = Snapshot.objects.values_list("task_id", "version")
    newer = [pk for pk, version in versions if pk in loaded and version != loaded[pk].learned.version]
    live = dict(config.live)
    for snapshot in Snapshot.objects.filter(task__in=newer):
        old = loaded[snapshot.task_id]
        live[old.task.slug] = _live_task(old.task, old.pool, _learned(snapshot, old.learned))
    return replace(config, live=live)


def with_spend(config: ConfigCache) -> ConfigCache:
    capped = [pk for pk, key in config.limited_keys.items() if key.monthly_cap_usd is not None]
    return replace(config, spend=settled_spend(capped))


def _configured(configuration: list[Any], previous: ConfigCache) -> ConfigCache:
    keys = ApiKey.objects.filter(revoked_at=None).prefetch_related("tasks")
    tasks = {
        task.slug: task
        for task in Task.objects.select_related("judge_model", "verifier_model").prefetch_related("models")
    }
    learned = {live.task.pk: live.learned for live in previous.live.values()}
    # Tasks share each model's object, and so its endpoints'.
    models = LanguageModel.objects.in_bulk() | {each.pk: each for task in tasks.values() for each in task.models.all()}
    return ConfigCache(
        configuration,
        models,
        tasks,
        {key.digest: Caller(key, frozenset(task.pk for task in key.tasks.all())) for key in keys},
        {
            slug: _live_task(task, tuple(models[each.pk] for each in pool), learned.get(task.pk) or Learned())
            for slug, task in tasks.items()
            if not task.retired and (pool := pool_of(task))
        },
        {key.pk: key for key in keys if key.requests_per_minute or key.monthly_cap_usd is not None},
    )


def _learned(snapshot: Snapshot, old: Learned) -> Learned:
    loaded = old.state.learner if old.state and old.predictor_id == snapshot.predictor_id else None
    try:
        return Learned(snapshot.version, snapshot.predictor_id, state_of(snapshot, loaded))
    except ValueError, Predictor.DoesNotExist:
        if not Snapshot.objects.filter(pk=snapshot.pk, predictor=snapshot.predictor_id).exists():
            return old  # Replaced between the two reads; its successor is loaded next time.
        logger.exception("The snapshot of task %s is corrupt, so its safe model serves", snapshot.task_id)
        return Learned(snapshot.version, corrupt=True)


def _live_task(task: Task, pool: tuple[LanguageModel, ...], learned: Learned) -> LiveTask:
    terms = terms_of(task, pool)
    try:
        return LiveTask(task, pool, terms, learned, Policy(terms, learned.state))
    except Exception:  # One task's learner must not keep every other task's edits from loading.
        logger.exception("The snapshot of task %s cannot be used, so its safe model serves", task.pk)
        return LiveTask(task, pool, terms, Learned(learned.version, corrupt=True), Policy(terms, None))
