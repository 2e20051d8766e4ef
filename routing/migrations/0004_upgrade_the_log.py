"""Fills in what release 0.1.0 did not log, and has every decision counted again, the newest first."""

import struct
from bisect import bisect_right
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.models import F, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from routing.ids import new_id
from routing.log.format_1 import messages_of

PAGE = 1000
PAGE_EVERY = timedelta(seconds=0.5)  # Settling then keeps up with new traffic too.
SAFE_RATES = struct.Struct("<5f")


def upgrade(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model("routing", name).objects.using(schema_editor.connection.alias)

    # Verdicts that a change of judge or rubric had discarded stay discarded.
    for name in ("Task", "HistoricalTask"):
        rows(name).update(first_counted_revision=F("judge_revision"))
    for page in _pages(rows("PromptText")):
        for prompt in page:
            prompt.stored_messages = messages_of(prompt.text)
        rows("PromptText").bulk_update(page, ["stored_messages"])

    safe_models, habits, due_at = _safe_models(rows), _habits(rows), timezone.now()
    for page in _pages(rows("Decision").values_list("pk", "task_id", "model_id", "created_at", named=True)):
        alike = defaultdict(list)
        for decision in page:
            changes, safe = safe_models[decision.task_id]
            alike[decision.task_id, decision.model_id, safe[bisect_right(changes, decision.created_at)]].append(
                decision.pk
            )
        for (task_id, model_id, safe_id), ids in alike.items():
            rates = _rates(habits.get((task_id, model_id)), habits.get((task_id, safe_id)))
            rows("Decision").filter(pk__in=ids).update(safe_model_id=safe_id, packed_safe_rates=rates)
        rows("Unsettled").create(
            id=new_id(due_at), due_at=due_at, decisions=[each.pk.hex for each in page], references=[]
        )
        due_at += PAGE_EVERY


def _pages(rows: Any) -> Any:
    page = list(rows.order_by("-pk")[:PAGE])
    while page:
        yield page
        page = list(rows.filter(pk__lt=page[-1].pk).order_by("-pk")[:PAGE])


def _safe_models(rows: Any) -> dict[int, tuple[list[Any], list[int]]]:
    """By task: when its safe model may have changed, and which it was before the first such time and after each."""
    pools = defaultdict(set)
    for version_id, model_id in rows("HistoricalTask_models").values_list("history_id", "languagemodel_id"):
        pools[version_id].add(model_id)
    model_edits, found = list(rows("HistoricalLanguageModel")), {}
    for task in rows("Task"):
        edits = [*model_edits, *rows("HistoricalTask").filter(id=task.pk)]
        version, known, changes, safe = None, {}, [], []
        for edit in sorted(edits, key=lambda edit: (edit.history_date, edit.history_id)):
            if hasattr(edit, "slug"):
                version = edit
            else:
                known[edit.id] = edit
            if version:
                changes.append(edit.history_date)
                safe.append(_in_force(version.safe_model_id, [known[pk] for pk in pools[version.pk] if pk in known]))
        found[task.pk] = changes[1:], safe or [task.safe_model_id]
    return found


def _in_force(named_id: int, pool: list[Any]) -> Any:
    """The dearest working model stood in for one that was switched off."""
    working = {
        each.id: each.input_usd_per_mtok + each.output_usd_per_mtok
        for each in pool
        if each.enabled and not each.retired
    }
    return named_id if named_id in working or not working else max(working, key=working.__getitem__)


def _habits(rows: Any) -> dict[tuple[int, int], dict[str, Any]]:
    """By task and model, the sums of what it reported."""
    reported = rows("Outcome").filter(failed=False, abandoned=False, usage_estimated=False, input_tokens__gt=0)
    sums = reported.values(task_id=F("decision__task_id"), served=Coalesce("model_id", "decision__model_id")).annotate(
        calls=models.Count("pk"), sent=Sum("input_tokens"), cached=Sum("cached_tokens"), output=Sum("output_tokens")
    )
    return {(each["task_id"], each["served"]): each for each in sums}


def _rates(own: dict[str, Any] | None, safe: dict[str, Any] | None) -> bytes | None:
    if not (own and safe):
        return None
    output = safe["output"] / safe["calls"] / max(own["output"] / own["calls"], 1)
    return SAFE_RATES.pack(1, 1, output, safe["cached"] / safe["sent"], 0)


class Migration(migrations.Migration):
    dependencies = [("routing", "0003_real_requests")]

    operations = [migrations.RunPython(upgrade)]
