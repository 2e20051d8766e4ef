"""Has a task's earlier decisions counted again when it names another tag for its report."""

from django.db.models import Exists, F, OuterRef, QuerySet

from feedback.models import CountedTag
from feedback.settling.marking import mark_for_settling
from routing import clock
from routing.models import Task, Unsettled


def _unmarked() -> QuerySet[Task]:
    never_named = {"report_tag": "", "counted_tag": None}
    return Task.objects.exclude(**never_named).exclude(pk__in=CountedTag.objects.filter(name=F("task__report_tag")))


def has_work() -> bool:
    return _unmarked().exists()


def recount_tags() -> None:
    for task in _unmarked():
        if task.report_tag:
            mark_for_settling(task.decisions.filter(tags__has_key=task.report_tag))
        CountedTag(task=task, name=task.report_tag, marked_at=clock.now()).save()


def recounting() -> set[int]:
    """The ids of the tasks whose sums by tag may still lack earlier decisions."""
    waiting = Unsettled.objects.filter(due_at__lte=OuterRef("marked_at"))
    marked = CountedTag.objects.filter(Exists(waiting)).values_list("task", flat=True)
    return {*_unmarked().values_list("pk", flat=True), *marked}
