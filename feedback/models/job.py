from django.db import models

from routing.models.record import Record
from routing.models.unsettled import NO_TASK


class Job(models.Model):
    """How one kind of background job is doing, over all tasks. The heartbeat writes it."""

    name = models.CharField(max_length=200, primary_key=True)
    turn = models.BigIntegerField(default=0)  # Counts the heartbeats.
    started_at = models.DateTimeField(null=True)
    succeeded_at = models.DateTimeField(null=True)  # Also moves on while the job has nothing to do.
    duration_s = models.FloatField(null=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name


class Lease(Record):
    """One job of one task, or of the installation: when it is due, who may run it, and how its last run went."""

    pk = models.CompositePrimaryKey("task_id", "name")
    task_id = models.BigIntegerField(default=NO_TASK)
    name = models.CharField(max_length=20)
    turn = models.BigIntegerField(default=0)
    due_at = models.DateTimeField(null=True, db_index=True)
    leased_until = models.DateTimeField(null=True, db_index=True)  # Once past: the run died or failed, and is repeated.
    started_at = models.DateTimeField(null=True)
    duration_s = models.FloatField(null=True)
    error = models.TextField(blank=True)
