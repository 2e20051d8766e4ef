import re
from typing import Any

from django.db import models

MAX_COUNT = 2**31 - 1  # What Postgres stores, so that an embedded store can always move there.
MAX_ID_CHARS = 256  # References, conversations and users are ids, not documents.
TAG_NAME = re.compile(r"[\w.-]{1,64}")

# For the large tables. Their rows arrive in any order and what they point to is never deleted before them,
# so a link costs neither a constraint nor an index of its own.
LOOSE: dict[str, Any] = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False}


def decision_key(related_name: str) -> models.OneToOneField[Any, Any]:
    return models.OneToOneField("routing.Decision", primary_key=True, related_name=related_name, **LOOSE)


def caller_id() -> models.CharField[str | None, str | None]:
    """An id that the application chose. Null when absent, which lets a partial index leave the row out."""
    return models.CharField(max_length=MAX_ID_CHARS, null=True)
