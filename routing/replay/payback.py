"""What a judge would charge for a replay's audits, and the volume at which routing pays for it."""

from math import ceil

import numpy as np

from routing.config.input_files import InputError, suggest
from routing.engine.arrays import Floats
from routing.replay.simulation import Run
from routing.replay.workload import Workload

RUBRIC_TOKENS = 200  # Assumed: the judge reads this much beside the prompt and the answer.
VERDICT_TOKENS = 20

JudgePrice = tuple[float, ...]  # USD an audit, or USD per million input and output tokens.


def judge_price(workload: Workload, asked: JudgePrice | str | None) -> JudgePrice:
    """`asked` may name a model of the pool, and is by default the safe model."""
    if isinstance(asked, tuple):
        return asked
    names = workload.trace.models
    if asked is not None and asked not in names:
        raise InputError(f'--judge-price: "{asked}" is no price, nor a model of the pool ({suggest(asked, names)})')
    model = workload.terms.pool[workload.terms.safe if asked is None else names.index(asked)]
    return model.prices.input, model.prices.output


def judge_costs(workload: Workload, run: Run, price: JudgePrice) -> Floats:
    """USD for each request, which is 0 unless it was audited."""
    if len(price) == 1:
        return run.audit * price[0]
    trace, last = workload.trace, workload.trace.ends[run.row] - 1
    read = trace.estimated_tokens[last] + trace.tokens[1, last, run.model] + RUBRIC_TOKENS
    return np.asarray(run.audit * (read * price[0] + VERDICT_TOKENS * price[1]) / 1e6)


def break_even(judge_cost: float, saving_per_request: float) -> int | None:
    """The requests whose saving adds up to the judge's bill; None where routing saves nothing."""
    return ceil(judge_cost / saving_per_request) if saving_per_request > 1e-15 else None
