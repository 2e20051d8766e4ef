"""What keeps a task from getting the evidence that it needs."""

from collections.abc import Iterator
from typing import NamedTuple

from feedback.judge.daily_cap import has_room
from feedback.judge.queue import waiting_for_judge
from feedback.models import Trial
from feedback.reporting.task_status import TaskStatus
from routing import clock
from routing.engine.assessment import MIN_AUDITS
from routing.formatting import count, usd
from routing.models import StoreText, Task, TrialRequest

NEARLY_SPENT = 0.05  # Of the daily cap. A call reserves the most that it can cost, so the last of it is never used.
TELLING_AUDITS = 10


class Obstacle(NamedTuple):
    text: str
    blocks: bool = False  # No date can be given while it lasts. The others only slow the task.


def obstacles_of(task_status: TaskStatus, *, wants_trials: bool) -> list[Obstacle]:
    """`wants_trials`: saving has not begun, and a cheaper model has too few verdicts."""
    task = task_status.task
    if task.pin_in_force:
        return [Obstacle("The pin stops routing and trials. Remove it to go on.", blocks=True)]
    if not task.audit_rate:
        return [Obstacle("The audit rate is 0%, so there are no audits and no trials.", blocks=True)]
    found = [*_audits(task_status), *_cap(task)]
    if wants_trials and (reason := _why_no_trials(task_status)):
        instead = "Examples can stand in for them."
        if task.rollout:
            instead = "A model earns its traffic through audits of a small share of real requests, or from examples."
        found.append(Obstacle(f"{reason} {instead}"))
    return found


def _audits(task_status: TaskStatus) -> Iterator[Obstacle]:
    audited = task_status.audited
    unanswered = round(task_status.audited_group.usage.sum("audits_drawn")) - audited.audits
    if audited.estimate is None and unanswered >= TELLING_AUDITS:
        who = "the judge or a reviewer" if task_status.task.judge_model_id else "a reviewer"
        text = f"{count(unanswered)} audits wait for {who}. {audited.audits} of the {MIN_AUDITS} needed are answered."
        yield Obstacle(text, blocks=not audited.audits)


def _cap(task: Task) -> Iterator[Obstacle]:
    cap, now = task.judge_daily_cap_usd, clock.now()
    if not task.judge_model_id or not cap:
        return
    if not has_room(task, NEARLY_SPENT * cap, now, paced=False):
        yield Obstacle(f"The daily cap of {usd(cap)} is reached. The judge and trials go on at midnight UTC.", True)
    elif not has_room(task, 0, now) and waiting_for_judge(task, now).exists():
        yield Obstacle(f"The daily cap of {usd(cap)} is released evenly over the day, and audits are waiting for it.")


def _why_no_trials(task_status: TaskStatus) -> str | None:
    task = task_status.task
    if task.judge_model is None:
        return "There are no trials, since the task has no judge."
    if not task.judge_model.available:
        return f"There are no trials, since the judge, {task.judge_model}, is switched off."
    if not task.trials_are_on:
        return "Trials are off" + (" at a rollout of 0% until you switch them on." if task.trials is None else ".")
    if task.store_text == StoreText.NONE:
        return "There are no trials, since the task stores no text."
    if not task.runs_trials:
        return "There are no trials, since the daily cap is $0."
    if nothing_can_be_tried(task_status):
        return "Nothing has been tried yet. Trials need gateway traffic, and cannot repeat a tool loop."
    return None


def nothing_can_be_tried(task_status: TaskStatus) -> bool:
    usage, task = task_status.window.usage, task_status.task
    kept = (Trial,) if usage.sum("steps") else (Trial, TrialRequest)  # A loop's first request waits, and is dropped.
    return usage.sum("audits_drawn") >= TELLING_AUDITS and not any(
        each.objects.filter(task=task).exists() for each in kept
    )
