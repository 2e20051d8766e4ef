from django.db import models

from routing.models.api_key import ApiKey


class KeySpend(models.Model):
    """What a key's decisions of one UTC month cost, as far as they are settled."""

    pk = models.CompositePrimaryKey("key", "month")
    key = models.ForeignKey(ApiKey, models.PROTECT, related_name="+", db_index=False)
    month = models.DateField()
    cost_usd = models.FloatField()

    def __str__(self) -> str:
        return str(self.pk)
