from django.db import models

from routing.models.task import Task


class Predictor(models.Model):
    """One published version of a task's satisfaction predictor."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="predictors")
    version = models.PositiveIntegerField()
    created_at = models.DateTimeField()
    arrays = models.BinaryField(null=True)  # Dropped once replaced; the figures below stay.
    labels = models.PositiveIntegerField()
    log_loss = models.FloatField(null=True)
    accuracy = models.FloatField(null=True)
    calibration_error = models.FloatField(null=True)
    complaint_rate = models.FloatField()
    praise_rate = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "version"], name="one_predictor_per_version")]

    def __str__(self) -> str:
        return f"{self.task} v{self.version}"


class Snapshot(models.Model):
    """What the web processes route a task by."""

    task = models.OneToOneField(Task, models.PROTECT, primary_key=True, related_name="snapshot")
    version = models.BigIntegerField()
    published_at = models.DateTimeField()
    predictor = models.ForeignKey(Predictor, models.PROTECT, related_name="+")
    steering = models.JSONField()
    basis = models.CharField(max_length=64)  # A digest of what it was made from, to tell when it is out of date.

    def __str__(self) -> str:
        return f"{self.task} v{self.version}"
