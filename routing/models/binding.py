from django.db import models

from routing.models.record import Record


class Binding(Record):
    """Where something was made that works only there: a stored response, a file, or signed reasoning."""

    id = models.UUIDField(primary_key=True)  # A digest of its id or signature.
    used_at = models.DateTimeField(db_index=True)
    facts = models.JSONField()  # See routing.decide.bindings.Home.
