"""Why an alert's condition no longer holds. An alert can end without anything having got better."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from feedback.judge.status import FAILURES_IN_A_ROW, JudgeStatus
from feedback.models import Alert, AlertKind, Feedback, Settlement, Signal
from feedback.models.judge_call import Result
from feedback.reporting.config_changes import edits_of
from feedback.reporting.task_status import task_statuses
from feedback.rollups.read import totals_of
from routing.engine.divergence import IDLE_SHARE, MIN_OPEN
from routing.formatting import percent, usd
from routing.ids import first_id_at
from routing.models import Task

EDITS_NAMED = 3
PLAIN: dict[str, str] = {
    AlertKind.LEARNING_STALLED: "The background jobs succeed again, and have caught up.",
    AlertKind.LEARNER_FAULT: "No request has met the fault for a while.",
    AlertKind.UNLOGGED: "No more requests have gone unlogged. Those that did stay missing.",
    AlertKind.SET_ASIDE: "No record has been set aside for a day. The files stay until you delete them.",
}


def why_ended(alert: Alert, now: datetime) -> str:
    task, model = alert.task, alert.model
    if task and task.retired:
        return "The task was retired."
    if model and not model.available:
        return f"{model} was {'retired' if model.retired else 'switched off'}."
    if task and model and model not in task.models.all():
        return f"{model} was taken out of the pool."
    if task is None or alert.kind not in _BY_KIND:
        return PLAIN.get(alert.kind, "Its condition no longer holds.")
    edits = [edit.text for edit in edits_of(task, alert.opened_at, now)][-EDITS_NAMED:]
    return _BY_KIND[alert.kind](alert, task, now) + f" Edits while it was open: {'; '.join(edits)}." * bool(edits)


def _when_opened(row: Any, alert: Alert) -> Any:
    """A task's or a model's settings as they were then."""
    return row.history.filter(history_date__lte=alert.opened_at).first() or row


def _divergence(alert: Alert, task: Task, now: datetime) -> str:
    model = alert.model
    if model and _when_opened(model, alert).revision != model.revision:
        return f"{model} is now another upstream model, which the router learns anew."
    latest = Settlement.objects.filter(task=task).order_by("-ordinal")[: MIN_OPEN // 2]
    served: list[int | None] = list(latest.values_list("model_id", flat=True))
    if (share := served.count(alert.model_id) / max(len(served), 1)) < IDLE_SHARE:
        return f"Traffic has left {model}, which gets {share:.0%} of the latest requests. It may not have recovered."
    return f"The router has learned how {model} does now. That does not mean that the change was undone."


def _sla(alert: Alert, task: Task, now: datetime) -> str:
    [status] = task_statuses([task], now)
    of = status.assessment
    if of.estimate is None:
        return "The SLA window holds too few answered audits for an estimate, so satisfaction is unknown."
    target = status.target if alert.kind == AlertKind.UNREACHABLE else status.target_in_force
    if of.estimate >= target:
        cause = "Satisfaction meets the target"
    elif alert.kind == AlertKind.UNREACHABLE:
        cause = "The pool is no longer estimated to fall short of the target"
    elif alert.kind == AlertKind.BACKLOG_GROWING:
        cause = "The latest requests no longer run clearly under the target"
    else:
        cause = "Satisfaction is within chance of the target"
    interval = f"95% interval {percent(of.low)} to {percent(of.high)}"
    return f"{cause}: over the SLA window it is {percent(of.estimate)} ({interval}), against {percent(target)}."


def _feedback(alert: Alert, task: Task, now: datetime) -> str:
    if totals_of([task], alert.opened_at)[task.pk].usage.ratings:
        return "Users' ratings arrive again."
    return "No ratings have come back, but the SLA window now holds too few earlier ones to expect any."


def _audits(alert: Alert, task: Task, now: datetime) -> str:
    verdicts = Feedback.objects.filter(id__gte=first_id_at(alert.opened_at), signal=Signal.AUDIT)
    if verdicts.filter(decision__task=task, satisfied__isnull=False).exists():
        return "Audits have been answered since it opened."
    return "No audit has been answered, but the task no longer routes or draws enough requests to need one."


def _calls(alert: Alert, task: Task, now: datetime) -> str:
    lately = totals_of([task], (alert.clear_since or now) - timedelta(minutes=5))[task.pk]
    if lately.where(lately.slice == alert.model_id).usage.replies.sum():
        return f"Calls to {alert.model} succeed again."
    return f"{alert.model} has not been called lately, so it is not known whether it works again."


def _budget(alert: Alert, task: Task, now: datetime) -> str:
    if (budget := task.monthly_budget_usd) is None:
        return "The budget was removed."
    if (before := _when_opened(task, alert).monthly_budget_usd) is not None and before < budget:
        return f"The budget was raised from {usd(before)} to {usd(budget)}."
    cause = "A new month has begun" if alert.opened_at.month != now.astimezone(UTC).month else "Spend has slowed"
    return f"{cause}. The task is no longer heading past the budget of {usd(budget)}."


def _judge(alert: Alert, task: Task, now: datetime) -> str:
    status, before = JudgeStatus(task, now), _when_opened(task, alert)
    if status.state == "off":
        return "The judge was removed or switched off, so it answers no audits."
    if before.judge_model_id != task.judge_model_id:
        return f"The judge was replaced by {task.judge_model}."
    if alert.kind == AlertKind.JUDGE_FAILING:
        if status.results[Result.ANSWERED] and status.trouble.failures_in_a_row < FAILURES_IN_A_ROW:
            return "The judge gives verdicts again."
        return "The judge has not been called lately, so it is not known whether it works again."
    if status.state == "failing":
        return "The judge is now failing, which has an alert of its own."
    if before.judge_daily_cap_usd < task.judge_daily_cap_usd:
        return f"The daily cap was raised to {usd(task.judge_daily_cap_usd)}."
    return "The cap has room again." if status.waiting else "No audit waits for the cap any more."


_BY_KIND: dict[str, Callable[[Alert, Task, datetime], str]] = {
    AlertKind.DIVERGENCE: _divergence,
    **dict.fromkeys((AlertKind.BREACHED, AlertKind.BACKLOG_GROWING, AlertKind.UNREACHABLE), _sla),
    AlertKind.FEEDBACK_DRIED_UP: _feedback,
    AlertKind.AUDITS_DRIED_UP: _audits,
    AlertKind.CALLS_FAILING: _calls,
    AlertKind.OVER_BUDGET: _budget,
    **dict.fromkeys((AlertKind.JUDGE_FAILING, AlertKind.JUDGE_CAPPED), _judge),
}
