"""Splits the marks that wait to be settled by task, and makes each task's jobs due once."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.db import migrations
from django.utils import timezone

from routing.ids import new_id, tag_of

PAGE = 500


def upgrade(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects.using(schema_editor.connection.alias)

    marks, leases = rows("routing.Unsettled"), rows("feedback.Lease")
    judges = dict(rows("routing.Task").values_list("pk", "judge_model"))
    mixed = list(marks.values_list("pk", flat=True))
    for start in range(0, len(mixed), PAGE):
        page, split = marks.filter(pk__in=mixed[start : start + PAGE]), []
        for mark in page:
            by_task = defaultdict(list)
            for decision in mark.decisions:
                by_task[tag_of(UUID(decision)).task_id].append(decision)
            parts: list[Any] = [(task_id, ids, []) for task_id, ids in by_task.items() if task_id in judges]
            split += [
                marks.model(id=new_id(mark.due_at), due_at=mark.due_at, task_id=pk, decisions=ids, references=names)
                for pk, ids, names in [*parts, (0, [], mark.references)]
                if ids or names
            ]
        page.delete()
        marks.bulk_create(split)
    leases.bulk_create(
        leases.model(task_id=task_id, name=name, due_at=timezone.now())
        for task_id, judge in judges.items()
        for name in ("learn", "watch", *(("judge", "trials") if judge else ()))
    )


class Migration(migrations.Migration):
    dependencies = [("feedback", "0013_jobs_for_each_task"), ("routing", "0013_jobs_for_each_task")]

    operations = [migrations.RunPython(upgrade)]
