from django.db import models


class Job(models.Model):
    """The last run of one background job, and who may run it next."""

    name = models.CharField(max_length=200, primary_key=True)
    turn = models.BigIntegerField(default=0)
    leased_until = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    succeeded_at = models.DateTimeField(null=True)
    duration_s = models.FloatField(null=True)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name
