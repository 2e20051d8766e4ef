from functools import cache
from itertools import repeat
from operator import is_
from typing import Any

from django.db import models
from django.db.models.base import DEFERRED, ModelState


@cache
def _defaults(model: type[models.Model]) -> dict[str, Any]:
    return {field.attname: field.get_default() for field in model._meta.concrete_fields}


class Record(models.Model):
    """A row that is made thousands of times a second, when Django's constructor would cost more than the decision.

    Its fields' defaults must be constants, and it sends no init signals.
    """

    class Meta:
        abstract = True

    def __init__(self, *values: Any, **fields: Any) -> None:
        defaults = _defaults(type(self))
        if not values and len(own := defaults | fields) == len(defaults):
            own["_state"] = ModelState()
            self.__dict__ = own
        elif not fields and len(values) == len(defaults) and not any(map(is_, values, repeat(DEFERRED))):
            self.__dict__ = dict(zip(defaults, values, strict=True), _state=ModelState())
        else:
            super().__init__(*values, **fields)

    def __str__(self) -> str:
        return str(self.pk)
