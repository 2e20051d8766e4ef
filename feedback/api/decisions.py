from collections.abc import Mapping, Sequence
from datetime import datetime
from uuid import UUID

from ninja import Router
from pydantic import BaseModel, Field

from feedback.intake.record import feedback_by_decision, latest_by_source
from feedback.models import Feedback
from routing.api.handler import ApiRequest
from routing.api.schemas import REFUSALS
from routing.http.errors import unknown_decision
from routing.ids import parse_id
from routing.log.bulk import among
from routing.models import Decision, LanguageModel, Outcome, Scope, Task
from routing.process.config_cache import Caller

router = Router(tags=["Read"])


class CandidateOut(BaseModel):
    model: str
    predicted_satisfaction: float
    cost_usd: float


class OutcomeReport(BaseModel):
    model: str
    failed: bool
    abandoned: bool
    stopped: bool = Field(description="The client left a stream that had begun. That part counts as its answer.")
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    usage_estimated: bool
    cost_usd: float | None
    further_usd: float = Field(description="What its other paid calls cost, such as a rejected reply.")
    latency_ms: float | None
    first_token_ms: float | None


class FeedbackEntry(BaseModel):
    received_at: datetime
    source: str
    signal: str
    satisfied: bool | None
    key: str | None = Field(description="The name of the API key that sent it.")
    latest: bool = Field(description="No later feedback from the same source has replaced it.")


class DecisionOut(BaseModel):
    id: UUID
    created_at: datetime
    task: str
    reference: str | None
    conversation: str | None
    user: str | None
    tags: dict[str, str]
    regenerates: UUID | None
    continues: UUID | None = Field(description="The step whose tool calls this request answers.")
    input_tokens: int
    model: str
    proposed_model: str = Field(description="The router's own choice, which a pin or the control group overrules.")
    reason: str
    routed: bool = Field(description="False in the control group.")
    explored: bool
    probability: float = Field(description="The chance that this model had of being chosen.")
    predicted_satisfaction: float
    candidates: list[CandidateOut] = Field(description="The chosen model, then its fallbacks.")
    audit: bool
    audit_probability: float
    target: float
    backlog: float
    price: float = Field(description="USD that the router would pay for one more satisfied user.")
    snapshot_version: int
    outcome: OutcomeReport | None
    feedback: list[FeedbackEntry]


def _filled(schema: type[BaseModel], record: object, **given: object) -> dict[str, object]:
    return {name: given[name] if name in given else getattr(record, name) for name in schema.model_fields}


def described(decisions: Sequence[Decision]) -> list[DecisionOut]:
    slugs, names = (
        dict(each) for each in (Task.objects.values_list("pk", "slug"), LanguageModel.objects.values_list("pk", "name"))
    )
    stored = Feedback.objects.filter(decision__in=among(decision.pk for decision in decisions)).select_related("key")
    feedback = feedback_by_decision(stored.order_by("received_at", "pk"))
    return [_described(each, slugs[each.task_id], names, feedback.get(each.pk, [])) for each in decisions]


def _described(decision: Decision, slug: str, names: Mapping[int, str], feedback: Sequence[Feedback]) -> DecisionOut:
    outcome: Outcome | None = getattr(decision, "outcome", None)
    latest = latest_by_source(feedback)
    fields = _filled(
        DecisionOut,
        decision,
        task=slug,
        tags=decision.tags or {},
        model=names[decision.model_id],
        proposed_model=names[decision.proposed_model_id],
        predicted_satisfaction=decision.candidates[0].predicted,
        candidates=[
            CandidateOut(model=names[each.model_id], predicted_satisfaction=each.predicted, cost_usd=each.cost_usd)
            for each in decision.candidates
        ],
        outcome=outcome and _filled(OutcomeReport, outcome, model=names[outcome.model_id or decision.model_id]),
        feedback=[
            _filled(FeedbackEntry, entry, key=entry.key and entry.key.name, latest=latest[entry.source] is entry)
            for entry in feedback
        ],
    )
    return DecisionOut.model_validate(fields)


def _describe(decision_id: UUID | None, caller: Caller) -> DecisionOut:
    decision = decision_id and Decision.objects.select_related("outcome").filter(pk=decision_id).first()
    if not decision or not caller.reaches(decision.task_id):
        raise unknown_decision()
    return described([decision])[0]


@router.get("/decisions/{id}", response={200: DecisionOut, **REFUSALS}, summary="Read a decision")
async def decision(request: ApiRequest, id: str) -> DecisionOut:
    """With its outcome and all its feedback, oldest first. Never with prompt or response text."""
    request.caller.require(Scope.READ)
    await request.runtime.writer.drained()  # The gateway commits an outcome a moment after its reply.
    return await request.runtime.query(lambda: _describe(parse_id(id), request.caller))
