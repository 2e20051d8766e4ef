"""How a decision counts, given its outcome and its feedback so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from feedback.intake.record import feedback_by_decision, latest_by_source
from feedback.models import Exclusion, Feedback, Progress, Settlement, Source
from feedback.rollups.usage import Usage
from feedback.settling.facts import Facts
from routing.engine.evidence import Evidence
from routing.ids import lot_of
from routing.log.bulk import among
from routing.models import LanguageModel, Outcome, Reason
from routing.models.decision import unpack_candidates


@dataclass(slots=True)
class Restatement:
    facts: Facts
    old: Settlement | None
    new: Settlement


def restate(decisions: Sequence[Facts], progress: Mapping[int, Progress], now: datetime) -> list[Restatement]:
    """Also numbers the decisions that are counted for the first time, which advances `progress`."""
    ids = among(facts.id for facts in decisions)
    settled = {settlement.decision_id: settlement for settlement in Settlement.objects.filter(pk__in=ids)}
    outcomes = {outcome.decision_id: outcome for outcome in Outcome.objects.filter(pk__in=ids)}
    feedback = feedback_by_decision(Feedback.objects.filter(decision__in=ids))
    exclusions, restatements = list(Exclusion.objects.filter(lifted=False)), []
    for facts in decisions:
        old, task = settled.get(facts.id), progress[facts.task_id]
        new = _settlement(facts, outcomes.get(facts.id), feedback.get(facts.id, ()), exclusions)
        new.ordinal, new.capped = (old.ordinal, old.capped) if old else (task.counted, False)
        new.waited = now >= facts.silent_at or bool(old and old.waited)
        if old is None:
            task.counted += 1
            task.routed += facts.routed
        if new.waited:
            task.waited_up_to = max(task.waited_up_to, new.ordinal)
        restatements.append(Restatement(facts, old, new))
    return restatements


def _settlement(
    facts: Facts, outcome: Outcome | None, feedback: Sequence[Feedback], exclusions: Sequence[Exclusion]
) -> Settlement:
    candidates = unpack_candidates(facts.packed_candidates)
    chosen = candidates[0]
    model_id = (outcome and outcome.model_id) or chosen.model_id
    # A model that was no candidate has no prediction, and revision 0 keeps it out of training.
    served = next((each for each in candidates if each.model_id == model_id), chosen._replace(revision=0))
    excluded_keys = {exclusion.key_id for exclusion in exclusions if _covers(exclusion, facts)}  # None: any key.
    heard = [entry for entry in feedback if entry.key_id is None or entry.key_id not in excluded_keys]
    said = {source: entry.satisfied for source, entry in latest_by_source(heard).items()} if heard else {}
    settlement = Settlement(
        decision_id=facts.id,
        task_id=facts.task_id,
        created_at=facts.created_at,
        audit=facts.audit,
        probe=facts.audit or facts.reason == Reason.EXPLORED,
        lot=lot_of(facts.id),
        model_id=model_id,
        model_revision=served.revision,
        predicted=served.predicted,
        answered=True,
        failed=False,
        input_tokens=facts.input_tokens,
        cost_usd=served.cost_usd,
        cost_reported=False,
        judge_cost_usd=sum(entry.cost_usd for entry in feedback),
        rating=said.get(Source.USER),
        # Whoever picks the answers to review brings a bias, so only the router's own draw counts.
        reviewer=said.get(Source.REVIEWER) if facts.audit else None,
        judge=said.get(Source.JUDGE) if facts.audit else None,
        rater=facts.user or facts.conversation,
        excluded=len(heard) < len(feedback),
        usage_columns=len(Usage.COLUMNS),
        evidence_columns=len(Evidence.COLUMNS),
    )
    settlement.probe |= facts.ratings_are_random and settlement.rating is not None
    if outcome:
        _add_outcome(settlement, outcome, chosen.model_id)
    if excluded_keys & {None, facts.key_id}:
        settlement.answered, settlement.excluded = False, True
    return settlement


def _covers(exclusion: Exclusion, facts: Facts) -> bool:
    """Whether the decision matches all that the exclusion names, its key apart."""
    return (
        exclusion.task_id in (None, facts.task_id)
        and exclusion.user in ("", facts.user)
        and (exclusion.start is None or exclusion.start <= facts.created_at)
        and (exclusion.end is None or facts.created_at < exclusion.end)
    )


def _add_outcome(settlement: Settlement, outcome: Outcome, chosen_id: int) -> None:
    settlement.failed = outcome.failed
    settlement.answered = not (outcome.failed or outcome.abandoned)
    settlement.failed_models = outcome.failed_models
    if outcome.failed_models is None:
        passed_over = {chosen_id} - {settlement.model_id}
        settlement.failed_models = sorted(passed_over | ({settlement.model_id} if outcome.failed else set())) or None
    settlement.input_tokens, settlement.output_tokens = outcome.input_tokens, outcome.output_tokens
    settlement.latency_ms, settlement.first_token_ms = outcome.latency_ms, outcome.first_token_ms
    settlement.cost_reported = True
    if outcome.cost_usd is None:
        model = LanguageModel.objects.get(pk=settlement.model_id)
        settlement.cost_usd = model.cost_usd(outcome.input_tokens, outcome.output_tokens, outcome.cached_tokens)
    else:
        settlement.cost_usd = outcome.cost_usd
