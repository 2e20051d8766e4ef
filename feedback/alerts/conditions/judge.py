"""A task's judge gives no verdicts: it fails, or its daily cap holds it back."""

from collections.abc import Iterator

from feedback.alerts.context import AlertContext
from feedback.alerts.finding import Finding, counted, moment
from feedback.judge.status import NO_VERDICT, JudgeStatus
from feedback.models import AlertKind, Severity
from feedback.models.judge_call import Result
from routing.formatting import usd

PACED_AUDITS = 5  # Fewer wait for a moment whenever a trial has just spent what was released.


def judge(context: AlertContext) -> Iterator[Finding]:
    if context.task.judge_model_id is None:
        return
    status, is_open = JudgeStatus(context.task, context.now), context.open_alert(AlertKind.JUDGE_CAPPED)
    if status.state == "failing":
        yield _failing(status)
    elif status.state == "capped" or (status.state == "paced" and (is_open or status.waiting >= PACED_AUDITS)):
        yield _capped(status)


def _waiting(status: JudgeStatus) -> str:
    return f"Audits waiting for the judge: {status.waiting:,}{' or more' * (status.waiting == status.MOST_COUNTED)}."


def _failing(status: JudgeStatus) -> Finding:
    task, trouble, results = status.task, status.trouble, status.results
    return Finding(
        kind=AlertKind.JUDGE_FAILING,
        severity=Severity.WARNING,
        task=task,
        title=f"{task}: the judge is failing",
        change=f"In the last day {task.judge_model} answered {counted(results[Result.ANSWERED], 'audit')} and gave no "
        f"verdict on {sum(results[each] for each in NO_VERDICT):,}. Calls in a row without a verdict: "
        f"{trouble.failures_in_a_row:,}. {_waiting(status)} The last error, at "
        f"{moment(trouble.error_at or status.now)}: {trouble.error.rstrip('.')}.",
        response="It keeps calling the judge, and routes on the verdicts that it has. Trials wait for verdicts.",
        advice="Test the judge's model in the admin, or give the task another judge. A new judge also gets the "
        "audits of the last three days that this one left without a verdict.",
    )


def _capped(status: JudgeStatus) -> Finding:
    task, cap, needed = status.task, status.task.judge_daily_cap_usd, status.trouble.needed_usd
    if needed > cap:
        response = f"It cannot call the judge: the cap is less than one verdict may cost ({usd(needed)})."
    elif status.state == "capped":
        response = f"The next verdict may cost {usd(needed)}, so the judge and trials go on at midnight UTC."
    else:
        response = "It releases the cap evenly over the day, and has the judge answer a random sample of the audits."
    return Finding(
        kind=AlertKind.JUDGE_CAPPED,
        severity=Severity.WARNING,
        task=task,
        title=f"{task}: the daily cap holds the judge back",
        change=f"Since midnight UTC the judge and trials have spent {usd(status.spent_usd)} of the daily cap of "
        f"{usd(cap)}. {_waiting(status)}",
        response=response,
        advice="Raise the judge's daily cap, choose a cheaper judge, or lower the audit rate.",
    )
