"""Puts the engine's open divergences into words. The engine runs the test, and closes them itself."""

from collections.abc import Iterator

from feedback.alerts.context import AlertContext
from feedback.alerts.finding import Finding, counted, moment
from feedback.models import AlertKind, Severity
from routing.engine.state import Divergence
from routing.models import LanguageModel

REQUESTS_COMPARED = 200

CAUSES = {
    "quality": "The audits agree, so the answers themselves have changed.",
    "reporting": "The audits show no such change, so it is how users report that has changed, not the answers.",
    "unknown": "There are too few audits yet to tell whether the answers changed, or only how users report.",
}
ADVICE = {
    "quality": "Ask the provider what changed, and check your own recent releases and prompts. "
    "To stop all traffic to the model now, take it out of the pool or pin another.",
    "reporting": "Check what changed in how your application collects and sends feedback. The model needs nothing.",
    "unknown": "Answer this task's waiting audits, which will tell the two apart, and check your own recent releases.",
}


def divergence(context: AlertContext) -> Iterator[Finding]:
    steering = context.task_status.steering
    pool = {model.engine_key: model for model in context.pool}
    for each in steering.divergences if steering else ():
        if model := pool.get(each.model_key):
            yield _finding(context, model, each)


def _finding(context: AlertContext, model: LanguageModel, found: Divergence) -> Finding:
    worse = found.observed < found.predicted
    direction = "worse" if worse else "better"
    headline = (
        f"{model} answers {direction} than predicted"
        if found.cause == "quality"
        else f"feedback on {model} is {direction} than predicted"
    )
    return Finding(
        kind=AlertKind.DIVERGENCE,
        severity=Severity.CRITICAL if worse and found.cause == "quality" else Severity.WARNING,
        task=context.task,
        model=model,
        title=f"{context.task}: {headline}",
        change=f"Since about {moment(context.time_of(found.since_ordinal))}, the feedback on {model} implies "
        f"{found.observed:.0%} satisfaction (95% interval {found.low:.0%} to {found.high:.0%}) where "
        f"{found.predicted:.0%} was predicted: {abs(found.observed - found.predicted) * 100:.0f} points {direction}. "
        f"That rests on {counted(found.labels, 'label')} over {counted(found.requests, 'request')}. "
        f"{CAUSES[found.cause]}",
        response=_response(context, model, found),
        advice=ADVICE[found.cause],
    )


def _response(context: AlertContext, model: LanguageModel, found: Divergence) -> str:
    steering = context.task_status.steering
    discounted = steering and steering.watch.changed_at.get(found.model_key, -1) >= found.since_ordinal
    relearning = (
        "It has discounted the model's old evidence, reopened exploration and retrained."
        if discounted and found.cause != "reporting"
        else "It has set the old reporting rates aside and is learning the new ones."
    )
    if context.task.pin_in_force or not context.task.rollout:
        return f"{relearning} It cannot move traffic while the task is pinned or its rollout is 0%."
    before, now = (_share(context, model, up_to) for up_to in (found.since_ordinal, context.progress.counted))
    return f"{relearning} The model's share of the task's requests was {before:.0%} before and is {now:.0%} now."


def _share(context: AlertContext, model: LanguageModel, up_to: int) -> float:
    latest = context.settlements.filter(ordinal__gte=up_to - REQUESTS_COMPARED, ordinal__lt=up_to)
    served = list(latest.values_list("model_id", flat=True))
    return served.count(model.pk) / max(len(served), 1)
