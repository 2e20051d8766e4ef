"""Paid calls beside the one that answered. Each counts for the model that was called, as on its provider's invoice."""

from collections.abc import Sequence

import numpy as np

from feedback.models import Purpose
from feedback.rollups.usage import Usage
from routing.models.further_call import FurtherCall

# A call for any other purpose was made to serve its request, and is a part of that request's cost.
COST_COLUMNS: dict[str, str] = {
    Purpose.JUDGE: "judge_cost_usd",
    Purpose.TRIAL: "trial_cost_usd",
    Purpose.EVALUATION: "evaluation_cost_usd",
}


def cost_of(calls: Sequence[FurtherCall]) -> Usage:
    values = np.zeros((len(calls), len(Usage.COLUMNS)))
    for row, call in zip(values, calls, strict=True):
        row[Usage.COLUMNS.index(COST_COLUMNS.get(call.purpose, "cost_usd"))] = call.cost_usd
    return Usage(values)


def usage_of_calls(calls: Sequence[FurtherCall]) -> Usage:
    sent, output, cached, written = np.reshape([call.tokens for call in calls], (-1, 4)).T
    used = Usage.of(
        further_calls=np.ones(len(calls)),
        estimated_calls=sent == 0,  # It broke off, and counts at the most that it can have cost.
        input_tokens=sent,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=written,
    )
    return Usage(used.values + cost_of(calls).values)
