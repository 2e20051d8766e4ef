from django.db import models

from routing.models.task import Task


class Unlogged(models.Model):
    """Requests that got the safe model and no record, because neither the database nor the disk would take one."""

    id = models.UUIDField(primary_key=True)
    task = models.ForeignKey(Task, models.PROTECT, related_name="+")
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    requests = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"{self.requests} unlogged"
