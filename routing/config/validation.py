"""What makes a model or a task valid beyond its fields' own validators. The file and the admin both ask here.

Each function returns its problems by field name.
"""

import re
from collections.abc import Collection

from routing.config.endpoints import call_problems, name_problem
from routing.config.schema import MAX_USD, checked_price, pool_problems
from routing.engine.costs import PRICE_KEYS
from routing.models import LanguageModel, Task
from routing.models.address import Address
from routing.models.language_model import LONG_PROMPT_KEYS
from routing.models.links import MAX_COUNT, TAG_NAME
from routing.upstream.replies import LIFETIME

CALLED_ROLES = ("judge_model", "verifier_model")
ROLES = ("safe_model", "pinned_model", *CALLED_ROLES)
PRICES = (*PRICE_KEYS, *(f"long_{key}" for key in PRICE_KEYS))


def model_problems(model: LanguageModel, *, vouched: Collection[Address] = ()) -> dict[str, str]:
    """`vouched`: someone with a shell chose to send these variables to these base URLs."""
    problems = {
        "name": name_problem(model.name),
        "upstream_model": name_problem(model.upstream_model),
        "cache_write_lifetimes": _lifetimes_problem(model.cache_write_lifetimes),
        **call_problems(model, vouched),
    }
    for field in ("context_tokens", "long_above_tokens"):
        if (count := getattr(model, field)) is not None and not 0 < count <= MAX_COUNT:
            problems[field] = f"should be from 1 to {MAX_COUNT:,}, or empty for no limit"
    for field in PRICES:
        problems[field] = _price_problem(getattr(model, field) or 0)
    if any(getattr(model, f"long_{key}") is not None for key in LONG_PROMPT_KEYS):
        for field in ("long_above_tokens", "long_input_usd_per_mtok", "long_output_usd_per_mtok"):
            if getattr(model, field) is None:
                problems[field] = "is needed too, where long prompts have prices of their own"
    return {field: problem for field, problem in problems.items() if problem}


def task_problems(task: Task, pool: Collection[LanguageModel]) -> dict[str, str]:
    roles = {field: getattr(task, field, None) for field in ROLES}
    names = {field: model and model.name for field, model in roles.items()}
    problems = pool_problems([m.name for m in pool], safe_model=names["safe_model"], pinned_model=names["pinned_model"])
    if len(task.judge_rubric) > (limit := Task._meta.get_field("judge_rubric").max_length or 0):
        problems["judge_rubric"] = f"should be at most {limit:,} characters"
    try:
        re.compile(task.answer_pattern)
    except (re.error, OverflowError) as error:
        problems["answer_pattern"] = f"is not a regular expression: {error}"
    if task.report_tag and not TAG_NAME.fullmatch(task.report_tag):
        problems["report_tag"] = "should be a tag's name: letters, digits, dots, dashes or underscores"
    if task.retired:
        return problems
    if pool and not any(model.available for model in pool):
        problems["models"] = "every model of the pool is switched off or retired"
    for role in CALLED_ROLES:
        if (model := roles[role]) and not model.base_url:
            problems[role] = f'"{model}" has no base URL, so it cannot be asked for verdicts'
    return {field: f'"{m}" is retired' for field, m in roles.items() if m and m.retired} | problems


def dependant_problems(model: LanguageModel) -> dict[str, str]:
    """Why the stored tasks cannot do with `model` as it is about to be saved."""
    if model.pk is None:
        return {}
    problems = {}
    live = Task.objects.filter(retired=False)
    for role in () if model.base_url else CALLED_ROLES:
        if relying := _slugs(live.filter(**{role: model})):
            problems["base_url"] = f"is needed while this model is the {role.removesuffix('_model')} of {relying}"
    if not model.available:
        others = LanguageModel.objects.filter(enabled=True, retired=False).exclude(pk=model.pk)
        if stranded := _slugs(live.filter(models=model).exclude(models__in=others)):
            problems["retired" if model.retired else "enabled"] = (
                f"this is the last working model of {stranded}; add another to the pool, or retire the task, first"
            )
    if model.retired:
        for role in ROLES:
            if relying := _slugs(live.filter(**{role: model})):
                problems.setdefault("retired", f"this is the {role.replace('_', ' ')} of {relying}; name another first")
    return problems


def _slugs(tasks: Collection[Task]) -> str:
    return ", ".join(task.slug for task in tasks)


def _price_problem(price: float) -> str | None:
    try:
        return f"should be at most {MAX_USD:,.0f}" if checked_price(price) > MAX_USD else None
    except ValueError as error:
        return str(error)


def _lifetimes_problem(prices: object) -> str | None:
    if not isinstance(prices, dict) or not all(
        LIFETIME.fullmatch(name) and type(price) in (int, float) and price >= 0 for name, price in prices.items()
    ):
        return 'should give a price for each lifetime, such as "5m", "1h" or "12h"'
    return next(filter(None, map(_price_problem, prices.values())), None)
