"""What a replay's judge charges, and the volume at which routing pays for it."""

from math import ceil

from routing.config.input_files import InputError, suggest
from routing.engine.costs import JudgePrice
from routing.replay.workload import Workload


def judge_price(workload: Workload, asked: tuple[float, ...] | str | None = None) -> JudgePrice:
    """`asked` is USD an audit, USD per million input and output tokens, or a model. By default it is the safe model."""
    if isinstance(asked, tuple):
        return JudgePrice(*asked) if len(asked) == 1 else JudgePrice(0, *asked)
    names = workload.trace.models
    if asked is not None and asked not in names:
        raise InputError(f'--judge-price: "{asked}" is no price, nor a model of the pool ({suggest(asked, names)})')
    model = workload.terms.pool[workload.terms.safe if asked is None else names.index(asked)]
    return JudgePrice(0, model.prices.input, model.prices.output)


def break_even(judge_cost: float, saving_per_request: float) -> int | None:
    """The requests whose saving adds up to the judge's bill; None where routing saves nothing."""
    return ceil(judge_cost / saving_per_request) if saving_per_request > 1e-15 else None
