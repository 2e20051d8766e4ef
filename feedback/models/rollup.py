from django.db import models

from routing.models import Task
from routing.models.record import Record


class Cut(models.IntegerChoices):
    """Each cut splits the same decisions in its own way, so sums never mix cuts."""

    MODEL = 0  # A slice is the id of the model that answered. A further call counts for the model that was called.
    DIFFICULTY = 1  # A slice is a tenth of the predicted difficulty, 0 to 9.
    PREDICTED = 2  # A slice is a tenth of the predicted satisfaction, 0 to 9.
    SAFE_MODEL = 3  # A slice is the id of the model that the saving was measured against. It has no evidence.
    TAG = 4  # A slice is the id of a `TagValue`. It has only requests and costs, of the decisions that have the tag.
    EVALUATION = 5  # Calls that belong to no decision. A slice is the model's id, and they are read with MODEL.


class Rollup(Record):
    """The sums over the decisions made in one time bucket."""

    pk = models.CompositePrimaryKey("task", "cut", "span", "start", "routed", "slice", "judge_revision")
    task = models.ForeignKey(Task, models.PROTECT, related_name="+", db_index=False)
    cut = models.SmallIntegerField(choices=Cut)
    span = models.IntegerField()  # Seconds.
    start = models.BigIntegerField()  # Unix time.
    routed = models.BooleanField()
    slice = models.IntegerField()
    judge_revision = models.IntegerField()
    usage = models.BinaryField()
    evidence = models.BinaryField()
