"""Adds an evaluation's calls to its task's bill. They belong to no decision, so settling never sees them."""

import numpy as np
from django.db import transaction

from feedback.models import Cut
from feedback.rollups.buckets import SPANS, floor_to
from feedback.settling.further_calls import usage_of_calls
from feedback.settling.rolling_up import added_to_stored
from routing import clock
from routing.engine.evidence import Evidence
from routing.log import bulk
from routing.models import Task
from routing.models.further_call import FurtherCall


@transaction.atomic
def bill(task: Task, call: FurtherCall) -> None:
    # The command and the console's job can evaluate one task at once. The task's row orders them.
    revision = Task.objects.select_for_update(no_key=True).get(pk=task.pk).judge_revision
    now, values = clock.now().timestamp(), np.append(usage_of_calls([call]).values, Evidence.of().values)
    buckets = ((span, floor_to(now, span)) for span in SPANS[Cut.EVALUATION])
    keys = ((task.pk, Cut.EVALUATION.value, *bucket, 1, call.model_id, revision) for bucket in buckets)
    bulk.insert(added_to_stored({key: values.astype(np.float64) for key in keys}), replace=True)
