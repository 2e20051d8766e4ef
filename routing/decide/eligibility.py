from collections.abc import Collection

from routing.http.errors import Refusal
from routing.process.config_cache import LiveTask


def allowed_ids(live: LiveTask, allow: Collection[str] | None, *, param: str = "allow") -> list[int] | None:
    """The ids of the task's models that `allow` names, its judge included. None: no limit."""
    if allow is None:
        return None
    if not any(model.name in allow for model in live.pool):
        names = ", ".join(model.name for model in live.pool)
        message = f"{param}: it names none of the models that the task can use now ({names})."
        raise Refusal(422, "no_allowed_model", message, param=param)
    judge = live.task.judge_model
    return [model.pk for model in dict.fromkeys([*live.pool, *([judge] if judge else [])]) if model.name in allow]


def eligible_models(live: LiveTask, tokens: int, allowed: Collection[int] | None, *, param: str) -> list[bool]:
    """For each model of the pool, whether it is allowed and has room for `tokens`. At least one is."""
    permitted = [allowed is None or model.pk in allowed for model in live.pool]
    eligible = [
        ok and (model.context_tokens is None or tokens <= model.context_tokens)
        for ok, model in zip(permitted, live.pool, strict=True)
    ]
    if not any(eligible):
        largest = max(model.context_tokens or 0 for ok, model in zip(permitted, live.pool, strict=True) if ok)
        raise too_long(tokens, largest, param=param)
    return eligible


def too_long(tokens: int, largest: int, *, param: str) -> Refusal:
    message = f"{param}: about {tokens:,} tokens, but the largest context on offer holds {largest:,}."
    return Refusal(400, "context_length_exceeded", message, param=param)
