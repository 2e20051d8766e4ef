"""Why a decision went the way that it did, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

from feedback.models import Settlement
from routing.formatting import percent, target, usd
from routing.models import Candidate, Decision, Outcome, Reason


@dataclass(frozen=True)
class Rival:
    name: str
    candidate: Candidate
    chosen: bool
    verdict: str


def why(decision: Decision, names: Mapping[int, str], *, drafted: bool = False) -> list[str]:
    """Paragraphs, the main one first. `drafted` means that a cascade was free to replace the reply."""
    model, proposed, chosen = names[decision.model_id], names[decision.proposed_model_id], decision.candidates[0]
    own_choice = f"Left to itself, the router would {'also ' * (proposed == model)}have chosen {proposed}."
    match decision.reason:
        case Reason.PINNED:
            return [f"An operator had pinned the task to {model}.", own_choice]
        case Reason.CONTROL:
            return [f"The request fell into the control group, so {model} got it. It is outside the SLA.", own_choice]
        case Reason.LEARNER_FAULT:
            return [f"The predictor had failed, so {model} got the request as the safe choice."]
        case Reason.UNVERIFIED:
            return [
                f"The task had too few answered audits to trust its predictions, so {model} got it as the safe choice.",
                "Routing by value starts once the task is verified.",
            ]
        case Reason.UNPROVEN:
            return [
                f"The model that looked the best value had not yet earned this request, so {model} got it as a "
                "safer choice.",
                "A model gets only as much traffic as the target can afford if it is as bad as its evidence still "
                "allows. Trials, examples and audits raise that share.",
            ]
        case Reason.TOOL_LOOP:
            return [f"The request continued a tool loop that {model} had begun, and a loop stays on its model."]
        case Reason.BOUND:
            return [f"The request carried a stored response or signed reasoning of {model}'s, so it went back there."]
        case Reason.REPLACEMENT:
            return [
                f"The application had rejected a reply to this request, so {model} got it.",
                "That is no complaint. The two requests count as one answer, with the cost of both.",
            ]
        case Reason.REGENERATED:
            return [
                f"The user had asked for another answer, so {model} got the request.",
                "That goes to a model more likely to satisfy than the last one, or else to the likeliest.",
            ]
        case Reason.EXPLORED if _tried_an_aid(decision):
            return [f"{model} was the best value. A second model was called as well, to learn whether that would pay."]
        case Reason.EXPLORED:
            return [
                f"The router was exploring. {model} was not its best guess, and was tried to learn how it does.",
                f"This choice had a chance of {percent(decision.probability)}.",
            ]
    if len(decision.candidates) == 1:
        return [f"{model} was the only model that could take this request."]
    owed = round(decision.backlog)
    backlog = f"a backlog of {owed:,} satisfied answer{'s' * (owed != 1)}" if owed else "no backlog"
    return [
        f"{model} was the best value{' for a draft that could be replaced' * drafted}: "
        f"a {percent(chosen.predicted)} chance of satisfying the user, for an expected {usd(chosen.cost_usd)}.",
        f"With a target of {target(decision.target)} and {backlog}, the router would pay up to "
        f"{usd(decision.price / 100)} for each point of that chance.",
    ]


def _tried_an_aid(decision: Decision) -> bool:
    reading = (outcome := getattr(decision, "outcome", None)) and outcome.reading
    return bool(reading and (reading.partner.model_id or not isnan(reading.verdict)))


def ending(decision: Decision, outcome: Outcome, names: Mapping[int, str]) -> str:
    """Empty if the chosen model answered."""
    if outcome.failed:
        return "In the end no model answered."
    if not outcome.delivered:
        return "The request ended before any answer reached the client."
    if outcome.model_id and outcome.model_id != decision.model_id:
        how = "in place of the draft" if outcome.reading else "as a fallback"
        return f"In the end {names[outcome.model_id]} answered, {how}."
    return ""


def silence(outcome: Outcome | None, settlement: Settlement | None) -> str:
    """What it means that a decision has no feedback."""
    if outcome and not outcome.delivered:
        availability = " It counts against availability." if outcome.failed else ""
        return f"There was no answer, so this says nothing about satisfaction.{availability}"
    if settlement is None:
        return "It has not been counted yet."
    if settlement.step:
        return "This is a step: feedback counts for the answer that ends its turn."
    if not settlement.answered:
        return "It is left out of satisfaction, so its silence is no evidence."
    if settlement.capped:
        return "Its user had reached the daily cap, so it counts as its prediction."
    if settlement.rating is not None:
        return "A rating of an earlier request of its turn counts for it."
    if settlement.waited:
        return "The wait is over, so the silence counts as evidence."
    return "Until the wait is over, it counts as its prediction."


def rivals(decision: Decision, names: Mapping[int, str], *, drafted: bool = False) -> list[Rival]:
    """The chosen model, then its fallbacks."""
    chosen, *others = decision.candidates
    return [
        Rival(names[chosen.model_id], chosen, True, ""),
        *(Rival(names[other.model_id], other, False, _against(decision, chosen, other, drafted)) for other in others),
    ]


def _against(decision: Decision, chosen: Candidate, other: Candidate, drafted: bool) -> str:
    extra, gain = other.cost_usd - chosen.cost_usd, other.predicted - chosen.predicted
    worth, gap = decision.price * gain, f"{abs(gain) * 100:.1f} points"
    if extra and usd(worth) == usd(extra):
        return "All but equal in value."
    if worth > extra:
        if decision.reason == Reason.UNPROVEN:
            return "Better value on these figures, but it had not earned the request."
        if decision.reason != Reason.BEST_VALUE:
            return "Better value on these figures."
        if drafted:
            return "Better value than keeping every draft, but it could still be called after a bad one."
        return (
            "Better value on these figures alone. The router also holds back a model that it is unsure of, "
            "counts a prompt cache that a switch would lose, and allows for a reply that may be replaced."
        )
    if extra < 0:
        return f"Saves {usd(-extra)}, but loses {gap}, worth {usd(-worth)}."
    if gain > 0:
        return f"Gains {gap}, worth {usd(worth)}, but costs {usd(extra)} more."
    return "No cheaper, and no more likely to satisfy."
