from collections.abc import Iterator
from datetime import UTC, timedelta

from feedback.alerts.context import AlertContext
from feedback.alerts.finding import Finding, counted, moment
from feedback.models import AlertKind, Severity
from routing.formatting import DUST, usd

DAY, WEEK = timedelta(days=1), timedelta(days=7)

# The projection over the budget.
OPENS_AT = 1.05
OPENS_AT_WHILE_NEW = 1.5  # A first week has a dear cold start in it, and perhaps no weekend yet.
STAYS_OPEN_AT = 0.95


def over_budget(context: AlertContext) -> Iterator[Finding]:
    budget, now = context.task.monthly_budget_usd, context.now
    if budget is None:
        return
    month = now.astimezone(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    days_left = ((month + 32 * DAY).replace(day=1) - now) / DAY
    so_far, age = context.between(month).usage, now - context.time_of(0)
    # Never less than a day, or the first busy hour would be taken for the whole month.
    paced_over = min(max(age, DAY), WEEK)
    lately = context.between(now - paced_over).usage
    daily = (lately.spend_usd - lately.sum("evaluation_cost_usd")) / (paced_over / DAY)  # That does not recur.
    projected, spent = so_far.spend_usd + daily * days_left, so_far.spend_usd > budget
    if context.open_alert(AlertKind.OVER_BUDGET):
        heading_past = projected > STAYS_OPEN_AT * budget
    else:
        heading_past = projected > (OPENS_AT if age >= WEEK else OPENS_AT_WHILE_NEW) * budget
        heading_past = heading_past and context.between(now - DAY).usage.spend_usd > 0
    if spent or heading_past:
        yield Finding(
            kind=AlertKind.OVER_BUDGET,
            severity=Severity.CRITICAL if spent else Severity.WARNING,
            task=context.task,
            title=f"{context.task}: spend {'has passed' if spent else 'is heading past'} the monthly budget",
            change=f"Since {moment(month)} the task has spent {usd(so_far.spend_usd)} on "
            f"{counted(so_far.sum('requests'), 'request')}, against a budget of {usd(budget)}. At the pace of the "
            f"last {counted(paced_over / DAY, 'day')}, {usd(daily)} a day, the month ends at about {usd(projected)}."
            + (f" Trials account for {usd(trials)} so far." if (trials := so_far.sum("trial_cost_usd")) > DUST else ""),
            response="It keeps the target at the lowest cost that it can. A budget never stops or changes traffic.",
            advice="See on the task's page whether the requests or their cost rose. Lower the target, add a cheaper "
            "model or raise the budget. A spend cap on an API key is the hard stop.",
        )
