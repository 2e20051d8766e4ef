from django.db import models

from routing.models.record import Record

NO_TASK = 0


class Unsettled(Record):
    """One task's decisions with news that has not been counted yet. Under NO_TASK: references that feedback named.

    It is written in the commit that brings the news and deleted in the commit that counts it, so nothing
    depends on the order in which the database hands out ids.
    """

    id = models.UUIDField(primary_key=True)
    task_id = models.BigIntegerField(default=NO_TASK)
    due_at = models.DateTimeField()
    decisions = models.JSONField()
    references = models.JSONField()

    class Meta:
        indexes = [
            models.Index(fields=["due_at", "task_id"], name="unsettled_due"),
            models.Index(fields=["task_id", "due_at"], name="unsettled_task"),
        ]
