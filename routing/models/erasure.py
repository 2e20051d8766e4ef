from django.db import models


class Erasure(models.Model):
    """A request to erase, kept for the records that were waiting in some machine's spool when it came."""

    at = models.DateTimeField(db_index=True)
    subject = models.CharField(max_length=64)  # A digest of the field and its value.
    task_ids = models.JSONField()  # Empty: every task.

    def __str__(self) -> str:
        return self.subject
