"""Applies restatements to the stored sums: the old settlement comes out, and the new one goes in."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from itertools import batched
from operator import or_

import numpy as np
from django.db.models import Q
from numpy.typing import NDArray

from feedback.models import Cut, Rollup, Settlement
from feedback.rollups.buckets import KEPT_FOR_S, SPANS
from feedback.rollups.read import Ints, sum_by
from feedback.rollups.usage import Usage
from feedback.settling.further_calls import cost_of, usage_of_calls
from feedback.settling.restating import Restatement
from feedback.settling.tallying import columns_for, evidence_of, usage_of
from routing.engine.evidence import Evidence
from routing.models.further_call import FurtherCall

KEY = ("task_id", "cut", "span", "start", "routed", "slice", "judge_revision")
GROUPS_PER_QUERY = 100
# The usage columns of the cuts that hold no evidence.
PARTIAL_CUTS = {Cut.SAFE_MODEL: Usage.COLUMNS, Cut.TAG: ("requests", "cost_usd", "judge_cost_usd", "trial_cost_usd")}

Deltas = dict[tuple[int, ...], NDArray[np.float64]]


def _tenth(share: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.clip(share * 10, 0, 9)


def _only(usage_columns: Sequence[str]) -> NDArray[np.bool_]:
    return np.append(np.isin(Usage.COLUMNS, usage_columns), np.zeros(len(Evidence.COLUMNS), bool))


def _for_other_models(settlements: Sequence[Settlement]) -> tuple[Ints, Ints, NDArray[np.float64]]:
    """What counts for another model than the one that answered: each amount's settlement, its model, and itself.

    A failed call is an error of the model that failed. A further call's cost moves to the model that was called.
    """
    errors = [(row, model) for row, each in enumerate(settlements) for model in each.failed_models or ()]
    stored = [(row, call) for row, each in enumerate(settlements) for call in each.stored_calls or ()]
    calls = [FurtherCall.from_json(call) for _, call in stored]
    called = [(row, call.model_id) for (row, _), call in zip(stored, calls, strict=True)]
    answered = [(row, settlements[row].model_id) for row, _ in stored]
    rows, models = np.array([*errors, *called, *answered], dtype=np.int64).reshape(-1, 2).T
    usage = np.vstack(
        [Usage.of(errors=np.ones(len(errors))).values, usage_of_calls(calls).values, -cost_of(calls).values]
    )
    return rows, models, np.pad(usage, [(0, 0), (0, len(Evidence.COLUMNS))])


def deltas_of(changes: Sequence[Restatement], now: datetime) -> Deltas:
    if not changes:
        return {}
    counted = [(c.facts, c.new) for c in changes] + [(c.facts, c.old) for c in changes if c.old]
    sign = np.where(np.arange(len(counted)) < len(changes), 1.0, -1.0)
    columns = columns_for(counted)
    usage = usage_of(columns).first_columns(columns["usage_columns"])
    evidence = evidence_of(columns).first_columns(columns["evidence_columns"])
    values = np.hstack([usage.values, evidence.values]) * sign[:, None]
    slices = {
        Cut.MODEL: columns["model_id"],
        Cut.SAFE_MODEL: np.nan_to_num(columns["safe_model_id"]),
        Cut.TAG: np.nan_to_num(columns["tag_value_id"]),
        Cut.DIFFICULTY: _tenth(columns["difficulty"]),
        Cut.PREDICTED: _tenth(columns["predicted"]),
    }
    deltas: Deltas = {}
    for cut, sliced in slices.items():
        parts = (columns["task_id"], cut, 0, columns["time"], columns["routed"], sliced, columns["judge_revision"])
        keys, sums = np.column_stack(np.broadcast_arrays(*parts)).astype(np.int64), values
        if cut == Cut.MODEL:
            rows, models, moved = _for_other_models([each for _, each in counted])
            other_keys = keys[rows]
            other_keys[:, KEY.index("slice")] = models
            signed = moved * sign[rows, None]
            keys, sums = np.vstack([keys, other_keys]), np.vstack([values, signed])
        if cut in PARTIAL_CUTS:  # A settlement that names no slice of these was never added to them.
            named = sliced > 0
            keys, sums = keys[named], values[named] * _only(PARTIAL_CUTS[cut])
        for span in SPANS[cut]:
            keys[:, KEY.index("span")] = span
            keys[:, KEY.index("start")] -= keys[:, KEY.index("start")] % span
            keys, sums = sum_by(keys, sums)
            kept = keys[:, KEY.index("start")] >= now.timestamp() - KEPT_FOR_S.get(span, np.inf)
            changed = kept & sums.any(axis=1)
            deltas.update(zip(map(tuple, keys[changed].tolist()), sums[changed], strict=True))
    return deltas


def updated_rollups(changes: Sequence[Restatement], now: datetime) -> list[Rollup]:
    return added_to_stored(deltas_of(changes, now))


def added_to_stored(sums: Deltas) -> list[Rollup]:
    starts = defaultdict(set)
    for task_id, cut, span, start, *_ in sums:
        starts[task_id, cut, span].add(start)
    groups = [Q(task=task_id, cut=cut, span=span, start__in=some) for (task_id, cut, span), some in starts.items()]
    for some in batched(groups, GROUPS_PER_QUERY):
        stored = Rollup.objects.filter(reduce(or_, some))
        rows = [row for row in stored.values_list(*KEY, "usage", "evidence") if row[:-2] in sums]
        usage, evidence = Usage.from_bytes([row[-2] for row in rows]), Evidence.from_bytes([row[-1] for row in rows])
        for row, values in zip(rows, np.hstack([usage.values, evidence.values]), strict=True):
            sums[row[:-2]] += values
    return as_rollups(sums)


def as_rollups(sums: Deltas) -> list[Rollup]:
    rollups = []
    for key, values in sums.items():
        rollup = Rollup(**dict(zip(KEY, key, strict=True)))
        rollup.routed = bool(rollup.routed)
        usage, evidence = values[: len(Usage.COLUMNS)], values[len(Usage.COLUMNS) :]
        rollup.usage, rollup.evidence = Usage(usage).to_bytes(), Evidence(evidence).to_bytes()
        rollups.append(rollup)
    return rollups
