from collections.abc import Iterable
from datetime import timedelta

from django.db import models

from routing import clock
from routing.models.language_model import LanguageModel
from routing.models.record import Record


class CallError(Record):
    """The last time that an endpoint gave one error. It holds none of the request's text."""

    KEPT_FOR = timedelta(days=7)

    id = models.UUIDField(primary_key=True)  # A digest of the endpoint and the wording.
    at = models.DateTimeField(db_index=True)
    model = models.ForeignKey(LanguageModel, models.DO_NOTHING, related_name="errors", db_constraint=False)
    endpoint = models.CharField(max_length=700)
    message = models.TextField()
    counted = models.BooleanField()  # Against the model.
    lasting = models.BooleanField()  # The endpoint is rested for a cause that does not pass by itself.

    @classmethod
    def latest_of(cls, pool: Iterable[LanguageModel], each: int = 5) -> list[CallError]:
        """Each model's latest different errors, the newest first."""
        found: list[CallError] = []
        for model in pool:
            recent = cls.objects.filter(model=model, at__gt=clock.now() - cls.KEPT_FOR).select_related("model")
            different: dict[tuple[str, str], CallError] = {}
            for error in recent.order_by("-at")[: 3 * each]:
                different.setdefault((error.endpoint, error.message), error)
            found += [*different.values()][:each]
        return sorted(found, key=lambda error: error.at, reverse=True)
