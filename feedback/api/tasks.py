from typing import Literal

from django.conf import settings
from ninja import Router
from pydantic import BaseModel, Field

from feedback.reporting.task_status import TaskStatus, task_statuses
from routing.api.handler import ApiRequest
from routing.api.schemas import REFUSALS
from routing.engine.assessment import Assessment
from routing.models import Scope

router = Router(tags=["Read"])


class Satisfaction(BaseModel):
    """An estimate with its 95% interval. All three are null while the task is unverified."""

    estimate: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, assessment: Assessment) -> Satisfaction:
        return cls(estimate=assessment.estimate, low=assessment.low, high=assessment.high)


class ControlGroup(BaseModel):
    requests: int
    satisfaction: Satisfaction
    cost_usd: float


class TaskOut(BaseModel):
    """Every figure covers the task's SLA window."""

    slug: str
    target: float = Field(description="With `max_drop`, the level that it gives now: a guess until there are audits.")
    max_drop: float | None = Field(description="How far satisfaction may be under the safe model's.")
    trials: bool = Field(description="Whether trials are on. They also need a judge and gateway traffic.")
    target_in_force: float = Field(description="The mean target that the window's decisions were made under.")
    status: Literal["unverified", "holding", "at_risk", "breached", "unreachable"]
    proven: bool = Field(description="The whole interval is at or above the target, and no unchecked judge gave it.")
    evidence: str = Field(description="What the status rests on.")
    audits: int = Field(description="Answered audits.")
    requests: int
    answers: int = Field(description="What the SLA counts: routed requests, without steps, failures and exclusions.")
    satisfaction: Satisfaction = Field(description="Of the share that the router decides.")
    reachable: float | None = Field(description="The best satisfaction that the pool is estimated to allow.")
    backlog: float
    price: float | None
    cost_usd: float = Field(description="Model spend. A decision without an outcome counts at its expected cost.")
    judge_cost_usd: float = Field(description="Every verdict, on audits and on trials.")
    trial_cost_usd: float = Field(description="Replies that only the judge saw.")
    evaluation_cost_usd: float = Field(description="The replies and verdicts of evaluations.")
    spend_usd: float = Field(description="The four costs above together.")
    saving_usd: float | None = Field(
        description="Against the safe model, net of the judge, trials and evaluations. Null if nothing was routed."
    )
    saving_against: list[str] = Field(description="The safe models of the window, the earliest first.")
    feedback_rate: float = Field(description="The share of answers that their user rated.")
    complaints: int
    praise: int
    exploration_rate: float = Field(description="The share of requests that are explored now.")
    failed: int
    availability: float | None = Field(description="The share of calls that did not fail.")
    control: ControlGroup | None
    simulated: bool = Field(description="True in the demo, whose users and models are made up.")


class TasksOut(BaseModel):
    items: list[TaskOut]


def _described(task_status: TaskStatus) -> TaskOut:
    usage, assessment, steering = task_status.window.usage, task_status.assessment, task_status.steering
    control, failure_rate = task_status.window.control, usage.ratio("failed", of="requests")
    return TaskOut.model_validate(
        {
            "slug": task_status.task.slug,
            "target": round(task_status.target, 9),
            "max_drop": task_status.task.max_drop,
            "trials": task_status.task.trials_are_on,
            "target_in_force": round(task_status.target_in_force, 9),
            "status": task_status.status,
            "proven": assessment.proven,
            "evidence": assessment.basis,
            "audits": assessment.audits,
            "requests": usage.sum("requests"),
            "answers": assessment.answers,
            "satisfaction": Satisfaction.of(assessment),
            "reachable": steering and steering.reachable,
            "backlog": assessment.backlog,
            "price": steering and steering.price,
            "cost_usd": usage.sum("cost_usd"),
            "judge_cost_usd": usage.sum("judge_cost_usd"),
            "trial_cost_usd": usage.sum("trial_cost_usd"),
            "evaluation_cost_usd": usage.sum("evaluation_cost_usd"),
            "spend_usd": usage.spend_usd,
            "saving_usd": task_status.saving and task_status.saving.usd,
            "saving_against": task_status.saving.against if task_status.saving else [],
            "feedback_rate": usage.ratings / max(usage.sum("answered"), 1),
            "complaints": usage.sum("complaints"),
            "praise": usage.sum("praise"),
            "exploration_rate": steering.exploration_rate if steering else 0,
            "failed": usage.sum("failed"),
            "availability": None if failure_rate is None else 1 - failure_rate,
            "control": ControlGroup(
                requests=int(control.usage.sum("requests")),
                satisfaction=Satisfaction.of(control.assess()),
                cost_usd=control.usage.sum("cost_usd"),
            )
            if control.usage.sum("requests")
            else None,
            "simulated": settings.SIMULATED,
        }
    )


@router.get("/tasks", response={200: TasksOut, **REFUSALS}, summary="List the tasks")
async def tasks(request: ApiRequest) -> TasksOut:
    request.caller.require(Scope.READ)
    known = [task for task in request.runtime.config.tasks.values() if request.caller.reaches(task.pk)]
    return await request.runtime.query(lambda: TasksOut(items=[_described(each) for each in task_statuses(known)]))


@router.get("/tasks/{slug}", response={200: TaskOut, **REFUSALS}, summary="Read a task's status")
async def task(request: ApiRequest, slug: str) -> TaskOut:
    request.caller.require(Scope.READ)
    known = (await request.runtime.notice_tasks(slug)).task(slug, request.caller, param="slug")
    return await request.runtime.query(lambda: _described(task_statuses([known])[0]))
