"""What a settlement adds to the rollups. It depends on nothing else, so the same amount can be taken out again."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from feedback.models import Settlement
from feedback.models.settlement import TURN_TOTALS
from feedback.rollups.usage import LATENCY_BOUNDS_MS, Usage
from feedback.settling.engine_rows import DECIDED, SETTLED, Columns, columns_of, engine_rows
from feedback.settling.facts import Facts
from routing.engine.evidence import Evidence, tally
from routing.models import Reason
from routing.models.reading import Ending, Reading

_SETTLED = (
    *SETTLED,
    *("model_id", "answered", "step", "failed", "excluded", "latency_ms", "first_token_ms"),
    *("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"),
    *("cost_usd", "cost_reported", "safe_model_id", "safe_cost_usd", "judge_cost_usd", "trial_cost_usd"),
    *("tokens_counted", "tag_value_id", "judge_revision", "usage_columns", "evidence_columns"),
)
_DECIDED = (*DECIDED, "task_id")
_READ = ("ending", "rejected_id", "added_ms", "saving_usd", "saving_error_usd")
_DERIVED = ("time", "explored", "fault", "steps_usd")


def columns_for(counted: Sequence[tuple[Facts, Settlement]]) -> Columns:
    settled, decided = attrgetter(*_SETTLED), attrgetter(*_DECIDED)
    explored, fault = Reason.EXPLORED.value, Reason.LEARNER_FAULT.value
    values = [
        (
            *settled(each),
            *decided(facts),
            *(facts.created_at.timestamp(), facts.reason == explored, facts.reason == fault),
            TURN_TOTALS.unpack(each.turn_totals)[-1] if each.turn_totals else 0,
        )
        for facts, each in counted
    ]
    read = Reading.in_columns([each.packed_reading for _, each in counted])
    cascade = {"lead_id": read.lead.model_id, **{name: getattr(read, name) for name in _READ}}
    return columns_of(_SETTLED + _DECIDED + _DERIVED, values) | cascade


def evidence_of(columns: Columns) -> Evidence:
    rows = engine_rows(columns, model=np.full(len(columns["ordinal"]), -1))
    return Evidence(np.where(columns["answered"][:, None] == 1, tally(rows).values, 0))


def usage_of(columns: Columns) -> Usage:
    answered, cost = columns["answered"], columns["cost_usd"]
    heard = answered * (1 - columns["capped"])
    latency = np.where(answered + columns["step"] > 0, columns["latency_ms"], np.nan)
    return Usage.of(
        requests=np.ones_like(answered),
        answered=answered,
        failed=columns["failed"],
        faults=columns["fault"],
        explored=columns["explored"],
        target=columns["target"],
        predicted=answered * columns["predicted"],
        cost_usd=cost,
        cost_usd_squared=(1 - columns["step"]) * (cost + columns["steps_usd"]) ** 2,
        cost_reported=columns["cost_reported"],
        safe_cost_usd=columns["safe_cost_usd"],
        explored_cost_usd=columns["explored"] * cost,
        judge_cost_usd=columns["judge_cost_usd"],
        trial_cost_usd=columns["trial_cost_usd"],
        input_tokens=columns["input_tokens"],
        output_tokens=np.nan_to_num(columns["output_tokens"]),
        cached_tokens=columns["cached_tokens"],
        cache_write_tokens=columns["cache_write_tokens"],
        steps=columns["step"],
        audits_drawn=answered * columns["audit"],
        audits_answered=answered * (np.isfinite(columns["reviewer"]) | np.isfinite(columns["judge"])),
        praise=heard * (columns["rating"] == 1),
        complaints=heard * (columns["rating"] == 0),
        waited=heard * columns["waited"],
        capped=columns["capped"],
        excluded=columns["excluded"],
        capped_and_excluded=columns["capped"] * columns["excluded"],
        estimated_calls=(1 - columns["tokens_counted"]) * (1 - columns["failed"]),
        drafted=columns["lead_id"] > 0,
        replaced=columns["ending"] == Ending.REPLACED,
        rejected=answered * (columns["rejected_id"] > 0),
        added_ms=columns["added_ms"],
        cascade_saving_usd=columns["saving_usd"],
        cascade_error_usd=columns["saving_error_usd"],
        streamed=np.isfinite(columns["first_token_ms"]),
        first_token_ms=np.nan_to_num(columns["first_token_ms"]),
        timed=np.isfinite(latency),
        latency_ms=np.nan_to_num(latency),
        **{f"within_{bound}_ms": latency <= bound for bound in LATENCY_BOUNDS_MS},
    )
