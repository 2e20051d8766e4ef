"""How a decision counts, given its outcome and its feedback so far."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import nan
from uuid import UUID

import numpy as np

from feedback.intake.record import feedback_by_decision, latest_by_source
from feedback.models import Exclusion, Feedback, Progress, Purpose, Settlement, Source, Trial
from feedback.models.settlement import TURN_TOTALS
from feedback.rollups.usage import Usage
from feedback.settling.facts import Facts
from feedback.settling.pricing import PriceHistory, safe_cost_usd, safe_model_id
from feedback.settling.tags import report_tag_values
from feedback.settling.turns import Member, Turns
from routing.engine.costs import Tokens
from routing.engine.evidence import Evidence
from routing.ids import lot_of
from routing.log.bulk import among
from routing.models import Outcome, Reason
from routing.models.decision import unpack_candidates
from routing.models.further_call import FurtherCall
from routing.models.reading import Reading

LEAST_STEP_WAIT = timedelta(seconds=10)
LONGEST_STEP_WAIT = timedelta(minutes=15)


@dataclass(slots=True)
class Restatement:
    facts: Facts
    old: Settlement | None
    new: Settlement
    held_until: datetime | None = None  # Its audit waits until then, since a later request may show it to be a step.


def restate(
    decisions: Sequence[Facts], turns: Turns, progress: Mapping[int, Progress], now: datetime
) -> list[Restatement]:
    """Also numbers the turns that are counted for the first time, which advances `progress`."""
    settled = {each.decision_id: each for each in Settlement.objects.filter(pk__in=among(f.id for f in decisions))}
    ordinals = {decision_id: settlement.ordinal for decision_id, settlement in settled.items()}
    news, restatements = _News(decisions, turns), []
    for facts in decisions:
        old, task, new = settled.get(facts.id), progress[facts.task_id], news.settlement(facts)
        if old is None and facts.continues in ordinals:
            ordinals[facts.id], task.has_steps = ordinals[facts.continues], True
        elif old is None:
            ordinals[facts.id] = task.counted
            task.counted += 1
            task.routed += facts.routed
        new.ordinal, new.capped = ordinals[facts.id], bool(old and old.capped and not new.step)
        new.waited = now >= facts.silent_at or bool(old and old.waited)
        if new.waited:
            task.waited_up_to = max(task.waited_up_to, new.ordinal)
        until = _held_until(facts, news.outcomes.get(facts.id), task) if new.audit and new.answered else None
        new.held = bool(until and now < until)
        restatements.append(Restatement(facts, old, new, until if new.held else None))
    return restatements


def _held_until(facts: Facts, outcome: Outcome | None, task: Progress) -> datetime | None:
    """Where tool calls have been continued before, a slow tool gets the task's feedback wait to finish."""
    if outcome is None or not (task.has_steps if outcome.called_tools is None else outcome.called_tools):
        return None
    wait = (
        min(facts.silent_at - facts.created_at, LONGEST_STEP_WAIT) if outcome.called_tools and task.has_steps else None
    )
    return outcome.reported_at + max(wait or LEAST_STEP_WAIT, LEAST_STEP_WAIT)


class _News:
    """What the log holds on some decisions, and on the steps before them."""

    def __init__(self, decisions: Sequence[Facts], turns: Turns) -> None:
        self._turns, self._prices = turns, PriceHistory()
        ids = among({facts.id for facts in decisions} | turns.steps)
        self.outcomes = {outcome.decision_id: outcome for outcome in Outcome.objects.filter(pk__in=ids)}
        self._feedback = feedback_by_decision(Feedback.objects.filter(decision__in=ids))
        trials = Trial.objects.filter(decision__in=among(facts.id for facts in decisions if facts.audit), done=True)
        self._trial_calls: dict[UUID, list[FurtherCall]] = defaultdict(list)
        for decision_id, calls in trials.values_list("decision", "stored_calls"):
            self._trial_calls[decision_id] += map(FurtherCall.from_json, calls)
        self._tag_values = report_tag_values(decisions)
        self._exclusions = list(Exclusion.objects.filter(lifted=False))

    def settlement(self, facts: Facts) -> Settlement:
        outcome, steps = self.outcomes.get(facts.id), self._turns.steps_before(facts.id)
        candidates = unpack_candidates(facts.packed_candidates)
        chosen, is_step = candidates[0], facts.id in self._turns.steps
        model_id = (outcome and outcome.model_id) or chosen.model_id
        # A model that was no candidate has no prediction, and revision 0 keeps it out of training.
        served = next((each for each in candidates if each.model_id == model_id), chosen._replace(revision=0))
        settlement = Settlement(
            decision_id=facts.id,
            task_id=facts.task_id,
            created_at=facts.created_at,
            audit=facts.audit and not is_step,
            lot=lot_of(facts.id),
            model_id=model_id,
            model_revision=served.revision,
            predicted=served.predicted,
            step=is_step,
            answered=not is_step,
            failed=False,
            input_tokens=facts.input_tokens,
            cost_usd=served.cost_usd / facts.expected_calls,
            cost_reported=False,
            safe_model_id=safe_model_id(facts),
            safe_cost_usd=facts.safe_cost_usd / facts.expected_calls,
            tag_value_id=self._tag_values.get(facts.id),
            judge_revision=facts.judge_revision,
            rater=facts.user or facts.conversation,
            usage_columns=len(Usage.COLUMNS),
            evidence_columns=len(Evidence.COLUMNS),
        )
        if outcome:
            self._add_outcome(settlement, facts, outcome, chosen.model_id)
        if facts.id in self._turns.rejected and settlement.safe_model_id != model_id:
            settlement.safe_cost_usd = 0  # The safe model is taken to have needed no second call.
        if steps:
            settlement.turn_totals = self._turn_totals(facts, steps)
            self._add_rejection(settlement, steps)
        self._add_feedback(settlement, facts, steps)
        self._add_further_calls(settlement, outcome)
        explored = (steps[-1] if steps else facts).reason == Reason.EXPLORED
        declared = facts.ratings_are_random and settlement.rating is not None
        settlement.probe = not is_step and (facts.audit or explored or declared)
        return settlement

    def _add_outcome(self, settlement: Settlement, facts: Facts, outcome: Outcome, chosen_id: int) -> None:
        settlement.failed, settlement.failed_models = outcome.failed, outcome.failed_models
        settlement.answered &= outcome.delivered
        if outcome.failed_models is None:
            passed_over = {chosen_id} - {settlement.model_id}
            settlement.failed_models = (
                sorted(passed_over | ({settlement.model_id} if outcome.failed else set())) or None
            )
        settlement.input_tokens, settlement.output_tokens = outcome.input_tokens, outcome.output_tokens
        settlement.cached_tokens, settlement.cache_write_tokens = outcome.cached_tokens, outcome.cache_write_tokens
        settlement.latency_ms, settlement.first_token_ms = outcome.latency_ms, outcome.first_token_ms
        settlement.cost_reported, settlement.tokens_counted = True, not outcome.usage_estimated
        settlement.packed_reading, tokens = outcome.packed_reading, outcome.tokens
        if reading := outcome.reading:
            settlement.predicted = reading.predicted
            # The safe model's rates were worked out against the chosen one's.
            own = (call.tokens for call in outcome.further_calls if call.model_id == chosen_id != settlement.model_id)
            tokens = next(own, tokens)
        # Where the safe model answered, or nobody did, nothing was saved.
        settlement.cost_usd = settlement.safe_cost_usd = self._prices.cost_usd(outcome, settlement.model_id)
        if outcome.delivered and settlement.safe_model_id and settlement.safe_model_id != settlement.model_id:
            prices = self._prices.at(settlement.safe_model_id, outcome.reported_at)
            settlement.safe_cost_usd = safe_cost_usd(facts, tokens, prices)

    def _add_rejection(self, settlement: Settlement, steps: Sequence[Member]) -> None:
        if first := next((step for step in reversed(steps) if step.id in self._turns.rejected), None):
            candidates, outcome = unpack_candidates(first.packed_candidates), self.outcomes.get(first.id)
            by = next((each for each in candidates if outcome and each.model_id == outcome.model_id), candidates[0])
            settlement.packed_reading = Reading(rejected_id=by.model_id, rejected_revision=by.revision).packed()

    def _add_further_calls(self, settlement: Settlement, outcome: Outcome | None) -> None:
        feedback, tried = self._feedback.get(settlement.pk, ()), self._trial_calls.get(settlement.pk, ())
        verdicts = [
            FurtherCall(each.judge_model_id, Tokens(*each.judge_tokens or (0, 0)), each.cost_usd, Purpose.JUDGE.value)
            for each in feedback
            if each.judge_model_id and (each.cost_usd or any(each.judge_tokens or ()))
        ]
        settlement.cost_usd += outcome.further_usd if outcome else 0
        settlement.judge_cost_usd = sum(each.cost_usd for each in feedback) + _usd_for(Purpose.JUDGE, tried)
        settlement.trial_cost_usd = _usd_for(Purpose.TRIAL, tried)
        calls = (*(outcome.further_calls if outcome else ()), *verdicts, *tried)
        settlement.stored_calls = [call.as_json() for call in calls] or None

    def _turn_totals(self, facts: Facts, steps: Sequence[Member]) -> bytes:
        outcomes = [
            outcome for each in (facts.id, *(step.id for step in steps)) if (outcome := self.outcomes.get(each))
        ]
        sent, output, cached, written = np.reshape([outcome.tokens for outcome in outcomes], (-1, 4)).sum(axis=0)
        whole = len(outcomes) > len(steps)
        counted = whole and not any(outcome.usage_estimated for outcome in outcomes)
        estimated = facts.input_tokens + sum(step.input_tokens for step in steps)
        earlier_usd = sum((each.cost_usd or 0) + each.further_usd for each in outcomes if each.decision_id != facts.id)
        if rejected := sum(step.id in self._turns.rejected for step in steps):
            # Those tokens were another model's. Of a tool loop, this model's own sums are then unknown.
            own = self.outcomes.get(facts.id) if rejected == len(steps) else None
            sent, output, cached, written = own.tokens if own else (nan, nan, 0, 0)
            sent = nan if own and own.usage_estimated else sent
            return TURN_TOTALS.pack(1, facts.input_tokens, sent, cached, written, output, earlier_usd)
        sums = sent if counted else nan, cached, written, output if whole else nan
        return TURN_TOTALS.pack(len(steps) + 1, estimated, *sums, earlier_usd)

    def _add_feedback(self, settlement: Settlement, facts: Facts, steps: Sequence[Member]) -> None:
        """A user's rating of any request of a turn is a rating of its answer. A verdict on a step is none."""
        own = self._feedback.get(facts.id, [])
        of_steps = (entry for step in steps for entry in self._feedback.get(step.id, ()) if entry.source == Source.USER)
        feedback = [] if settlement.step else [*own, *of_steps]
        excluded_keys = {exclusion.key_id for exclusion in self._exclusions if _covers(exclusion, facts)}  # None: any.
        heard = [entry for entry in feedback if entry.key_id is None or entry.key_id not in excluded_keys]
        said = {source: entry.satisfied for source, entry in latest_by_source(heard).items()} if heard else {}
        settlement.judge_revision = max([facts.judge_revision, *(entry.judge_revision for entry in own)])
        settlement.rating = said.get(Source.USER)
        if facts.audit:  # Whoever picks the answers to review brings a bias, so only the router's own draw counts.
            settlement.reviewer, settlement.judge = said.get(Source.REVIEWER), said.get(Source.JUDGE)
        settlement.excluded = len(heard) < len(feedback)
        if excluded_keys & {None, facts.key_id}:
            settlement.answered, settlement.excluded = False, True


def _usd_for(purpose: Purpose, calls: Sequence[FurtherCall]) -> float:
    return sum(call.cost_usd for call in calls if call.purpose == purpose)


def _covers(exclusion: Exclusion, facts: Facts) -> bool:
    """Whether the decision matches all that the exclusion names, its key apart."""
    return (
        exclusion.task_id in (None, facts.task_id)
        and exclusion.user in ("", facts.user)
        and (exclusion.start is None or exclusion.start <= facts.created_at)
        and (exclusion.end is None or facts.created_at < exclusion.end)
    )
