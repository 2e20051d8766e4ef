from hashlib import blake2b

from django.db import models

from routing.models import Decision, Task
from routing.models.links import LOOSE, MAX_ID_CHARS
from routing.models.record import Record


def tag_digest(name: str, value: str) -> int:
    return int.from_bytes(blake2b(f"{name}={value}".encode(), digest_size=8).digest(), signed=True)


class Tagging(Record):
    """One tag of one decision, by which it is found. Settling writes these, so that no request waits for them."""

    pk = models.CompositePrimaryKey("decision", "digest")
    decision = models.ForeignKey(Decision, related_name="+", **LOOSE)
    digest = models.BigIntegerField()
    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    created_at = models.DateTimeField()  # The decision's.

    class Meta:
        indexes = [models.Index(fields=["digest", "created_at"], name="tagging_time")]


class TagValue(models.Model):
    """A value of a task's report tag. Its id is a slice of the rollups."""

    task = models.ForeignKey(Task, related_name="+", **LOOSE)
    name = models.CharField(max_length=64)
    value = models.CharField(max_length=MAX_ID_CHARS)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "name", "value"], name="one_tag_value")]

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


class CountedTag(models.Model):
    """The report tag by which a task's earlier decisions were last marked for counting again."""

    task = models.OneToOneField(Task, models.PROTECT, primary_key=True, related_name="counted_tag")
    name = models.CharField(max_length=64)
    marked_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
