from django.db import models


class SetAside(models.Model):
    """Something in a spool that could not be read or stored. It is kept as a file on that machine."""

    id = models.UUIDField(primary_key=True)  # The file's name.
    at = models.DateTimeField(db_index=True)
    machine = models.TextField()
    folder = models.TextField()

    def __str__(self) -> str:
        return f"{self.id.hex} on {self.machine}"
