"""Has a task's earlier decisions counted again when it names another tag for its report."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, QuerySet

from feedback.models import CountedTag
from feedback.settling.marking import id_pages
from routing import clock
from routing.log import bulk
from routing.log.records import unsettled_marks
from routing.models import Task, Unsettled

PAGE, PAGE_EVERY = 1000, timedelta(seconds=0.5)  # Settling then keeps up with new traffic too.


def _unmarked() -> QuerySet[Task]:
    never_named = {"report_tag": "", "counted_tag": None}
    return Task.objects.exclude(**never_named).exclude(pk__in=CountedTag.objects.filter(name=F("task__report_tag")))


def has_work() -> bool:
    return _unmarked().exists()


def recount_tags() -> None:
    for task in _unmarked():
        due_at, tagged = clock.now() - PAGE_EVERY, task.decisions.filter(tags__has_key=task.report_tag)
        for page in id_pages(tagged, PAGE) if task.report_tag else ():
            due_at = max(due_at + PAGE_EVERY, clock.now())
            bulk.insert(unsettled_marks(page, due_at=due_at))
        CountedTag(task=task, name=task.report_tag, marked_at=due_at).save()


def recounting() -> set[int]:
    """The ids of the tasks whose sums by tag may still lack earlier decisions."""
    waiting = Unsettled.objects.filter(task_id=OuterRef("task"), due_at__lte=OuterRef("marked_at"))
    marked = CountedTag.objects.filter(Exists(waiting)).values_list("task", flat=True)
    return {*_unmarked().values_list("pk", flat=True), *marked}
