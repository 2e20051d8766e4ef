"""A trace joined with one task of a configuration file: everything that a replay needs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from routing.config.input_files import InputError, suggest
from routing.config.schema import Config, default_safe_model, read_config
from routing.engine.inputs import USUAL_LEVEL, PoolModel, Terms
from routing.engine.words import Words, count_words, stack_words
from routing.replay.model_names import aliases_of
from routing.replay.records import folded
from routing.replay.trace import Trace, read_records, tasks_in, trace_of


@dataclass(frozen=True, eq=False)
class Workload:
    task: str
    trace: Trace
    terms: Terms  # A pool model's key is its name, in the order of trace.models.
    words: Words

    @classmethod
    def of(cls, task: str, trace: Trace, terms: Terms) -> Workload:
        return cls(task, trace, terms, stack_words([count_words(prompt) for prompt in trace.prompts]))

    @cached_property
    def target(self) -> float:
        """With `max_drop`, what that comes to on the whole trace."""
        return self.terms.target_at(float(self.trace.scores[:, self.terms.safe].mean()))

    @cached_property
    def cost(self) -> NDArray[np.float64]:
        """[turn, model], in USD."""
        return self.trace.cost(self.terms.pool).astype(np.float64)


def load_workload(trace_path: str | Path, config_path: str | Path, task: str | None = None) -> Workload:
    """`task` may be left out where the two files have only one in common."""
    config = read_config(config_path)
    records = read_records(trace_path)
    recorded = tasks_in(records)
    task = _choose_task(config, recorded, task, source=config_path)
    terms = _terms(config, task, source=config_path)
    # One task on each side can only mean each other, whatever they are called.
    unambiguous = len(config.tasks) == 1 and len(recorded) <= 1
    aliases = aliases_of({name: config.models[name].upstream_model or name for name in terms.keys})
    trace = trace_of(records, terms.keys, None if unambiguous else task, source=trace_path, aliases=aliases)
    return Workload.of(task, trace, terms)


def _choose_task(config: Config, recorded: list[str], asked: str | None, *, source: str | Path) -> str:
    if not config.tasks:
        raise InputError(f"{source}: defines no task; add a [tasks.NAME] table with a target and models")
    if asked is not None:
        if asked not in config.tasks:
            raise InputError(f'{source}: no task "{asked}" ({suggest(asked, config.tasks)})')
        return asked
    candidates = [task for task in config.tasks if folded(task) in recorded] or list(config.tasks)
    if len(candidates) > 1:
        raise InputError(f"{source}: defines several tasks; choose one with --task ({', '.join(candidates)})")
    return candidates[0]


def _terms(config: Config, slug: str, *, source: str | Path) -> Terms:
    task = config.tasks[slug]
    for name in task.models:
        if name not in config.models:
            raise InputError(f'{source}: tasks.{slug}.models: no model "{name}" ({suggest(name, config.models)})')
    named = {name: config.models[name] for name in task.models}
    pool = {name: model for name, model in named.items() if model.available}
    if not pool:
        raise InputError(f"{source}: tasks.{slug}.models: every model is switched off or retired")
    return Terms(
        target=task.target or USUAL_LEVEL,
        max_drop=task.max_drop,
        trials=task.trials is not False,
        cascade=task.cascade,
        audit_rate=task.audit_rate,
        ratings_are_random=task.ratings_are_random,
        pool=tuple(PoolModel(name, model.prices) for name, model in pool.items()),
        safe=list(pool).index(task.safe_model if task.safe_model in pool else default_safe_model(pool)),
    )
