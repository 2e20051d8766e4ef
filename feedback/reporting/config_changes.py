"""The edits that changed what a task promises or how it routes, read from the configuration's history."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

from routing.config.percentages import format_promise, format_share
from routing.models import LanguageModel, Task

MAX_EDITS = 200  # Of one task in one period; the latest are kept.


@dataclass(frozen=True)
class Edit:
    at: datetime
    text: str


@dataclass(frozen=True)
class Promise:
    since: datetime
    target: float | None
    max_drop: float | None

    def __str__(self) -> str:
        return format_promise(self.target, self.max_drop)


def versions_of(task: Task, start: datetime, end: datetime) -> list[Any]:
    """The version that was in force at `start`, if the task existed, and those saved up to `end`. Oldest first."""
    history = task.history.defer("judge_rubric").order_by("-history_date", "-history_id")
    during = history.filter(history_date__gt=start, history_date__lt=end)
    return [*during[:MAX_EDITS], *history.filter(history_date__lte=start)[:1]][::-1]


def promises_of(task: Task, start: datetime, end: datetime) -> list[Promise]:
    """Each target or largest drop that was in force in the period."""
    history = task.history.order_by("-history_date", "-history_id").values_list("history_date", "target", "max_drop")
    saved = [
        *history.filter(history_date__gt=start, history_date__lt=end),
        *history.filter(history_date__lte=start)[:1],
    ]
    promises: list[Promise] = []
    for at, target, max_drop in reversed(saved):
        if not promises or (promises[-1].target, promises[-1].max_drop) != (target, max_drop):
            promises.append(Promise(max(at, start), target, max_drop))
    return promises


def edits_of(task: Task, start: datetime, end: datetime) -> list[Edit]:
    versions = versions_of(task, start, end)
    names = dict(LanguageModel.objects.values_list("pk", "name"))
    pools: dict[int, set[int]] = defaultdict(set)
    if len(versions) > 1:
        members = type(versions[0]).models.model.objects.filter(history__in=[version.pk for version in versions])
        for version_id, model_id in members.values_list("history_id", "languagemodel_id"):
            pools[version_id].add(model_id)
    edits = [
        Edit(new.history_date, text)
        for old, new in pairwise(versions)
        for text in (*_setting_edits(old, new, names), *_pool_edits(pools[old.pk], pools[new.pk], names))
    ]
    return sorted(edits + _model_edits(task, start, end), key=lambda edit: edit.at)


def _setting_edits(old: Any, new: Any, names: dict[int, str]) -> list[str]:
    changes = {
        "Target": [format_promise(each.target, each.max_drop) for each in (old, new)],
        "Rollout": [format_share(each.rollout) for each in (old, new)],
    }
    texts = [f"{name} changed from {before} to {after}" for name, (before, after) in changes.items() if before != after]
    if old.trials != new.trials:
        setting = "left to follow the rollout" if new.trials is None else f"switched {'on' if new.trials else 'off'}"
        texts.append(f"Trials were {setting}")
    if old.safe_model_id != new.safe_model_id:
        texts.append(f"{names[new.safe_model_id]} became the safe model")
    if old.first_counted_revision != new.first_counted_revision:
        texts.append("The judge's record was started afresh")
    if old.pinned_model_id != new.pinned_model_id:
        texts.append(f"Pinned to {names[new.pinned_model_id]}" if new.pinned_model_id else "Pin removed")
    return texts


def _pool_edits(old: set[int], new: set[int], names: dict[int, str]) -> list[str]:
    if not old:  # The task was saved once before it had a pool.
        return []
    return [f"{names[model]} {'joined' if model in new else 'left'} the pool" for model in sorted(old ^ new)]


def _model_edits(task: Task, start: datetime, end: datetime) -> list[Edit]:
    history = LanguageModel.history.filter(id__in=task.models.values("pk"), history_date__lt=end)
    fields = ("id", "name", "history_date", "enabled", "retired", "revision")
    versions = history.order_by("id", "history_date", "history_id").values_list(*fields, named=True)
    edits = []
    for old, new in pairwise(versions):
        if old.id == new.id and new.history_date > start:
            if (was_on := old.enabled and not old.retired) != (new.enabled and not new.retired):
                edits.append(Edit(new.history_date, f"{new.name} was switched {'off' if was_on else 'on'}"))
            if old.revision != new.revision:
                edits.append(Edit(new.history_date, f"{new.name} got another upstream model"))
    return edits
