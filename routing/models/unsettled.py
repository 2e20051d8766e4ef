from django.db import models

from routing.models.record import Record


class Unsettled(Record):
    """Decisions with news that has not been counted yet.

    It is written in the commit that brings the news and deleted in the commit that counts it, so nothing
    depends on the order in which the database hands out ids.
    """

    id = models.UUIDField(primary_key=True)
    due_at = models.DateTimeField(db_index=True)
    decisions = models.JSONField()
    references = models.JSONField()
