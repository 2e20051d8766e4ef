"""What a cascade did: for one decision, and over a period."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan

from feedback.rollups.usage import Usage
from routing.engine.assessment import Z_95
from routing.formatting import percent, usd
from routing.models import Decision, Outcome, ResponseText
from routing.models.reading import Draft, Ending, Reading


@dataclass(frozen=True)
class ShownDraft:
    name: str
    signals: list[str]
    predicted: float
    delivered: bool
    text: str | None


def _signals(draft: Draft, reading: Reading, other: str | None) -> list[str]:
    verified = draft is reading.lead and not isnan(reading.verdict)
    said = {
        f"{draft.tokens:,.0f} tokens": True,
        "cut off at its limit": draft.cut_off,
        "reads as a refusal": draft.refused,
        f"the model's own confidence {draft.confidence:.2%}": not isnan(draft.confidence),
        f"{'agrees' if reading.agree == 1 else 'disagrees'} with {other}": other,
        f"the verifier {'passed' if reading.verdict == 1 else 'failed'} it": verified,
    }
    return [signal for signal, applies in said.items() if applies]


def ending_of(decision: Decision) -> Ending:
    """WATCHED also where nothing was read: either way, no reply could have been replaced."""
    outcome = getattr(decision, "outcome", None)
    return Ending(outcome.reading.ending) if outcome and outcome.reading else Ending.WATCHED


def drafts_of(outcome: Outcome, response: ResponseText | None, names: Mapping[int, str]) -> list[ShownDraft]:
    if (reading := outcome.reading) is None:
        return []
    texts = dict((response and response.drafts) or ())
    return [
        ShownDraft(
            names[draft.model_id],
            _signals(draft, reading, names.get(other.model_id)),
            draft.predicted,
            draft.model_id == outcome.model_id,
            texts.get(draft.model_id),
        )
        for draft, other in ((reading.lead, reading.partner), (reading.partner, reading.lead))
        if draft.model_id
    ]


def why_kept_or_replaced(decision: Decision, outcome: Outcome, names: Mapping[int, str]) -> str:
    if (reading := outcome.reading) is None:
        return ""
    lead = names[reading.lead.model_id]
    chance = f"Given its signals, its chance of satisfying the user was {percent(reading.lead.predicted)}."
    if reading.ending == Ending.WATCHED:
        return f"The draft was kept, and read only to learn: no signal was expected to pay on this request. {chance}"
    if reading.ending == Ending.REPLACED and outcome.model_id == reading.partner.model_id:
        return f"The draft of {names[reading.partner.model_id]} was delivered, as the likelier of the two to satisfy."
    verdicts = {Ending.KEPT: "kept", Ending.REPLACED: "replaced", Ending.UNREPLACED: "to be replaced"}
    said = f"The draft of {lead} was {verdicts[Ending(reading.ending)]}. {chance}"
    if rival := next((each for each in decision.candidates if each.model_id == reading.rival_id), None):
        worth = decision.price * (gain := reading.rival_predicted - reading.lead.predicted)
        said += f" That of a reply from {names[rival.model_id]} was {percent(reading.rival_predicted)}"
        said += f": a gain worth {usd(worth)}, for an expected {usd(rival.cost_usd)}." if gain > 0 else "."
        if reading.ending == Ending.UNREPLACED:
            said += " That call failed, so a draft was delivered."
        elif (worth > rival.cost_usd) != (reading.ending == Ending.REPLACED):
            said += " Near the line the router goes either way, so that it keeps learning about both."
    return said


@dataclass(frozen=True)
class CascadeFigures:
    usage: Usage

    @property
    def drafted(self) -> float:
        return self.usage.sum("drafted")

    @property
    def replaced(self) -> float | None:
        return self.usage.ratio("replaced", of="drafted")

    @property
    def rejected(self) -> float | None:
        return self.usage.ratio("rejected", of="answered")

    @property
    def added_s(self) -> float | None:
        return (added := self.usage.ratio("added_ms", of="drafted")) and added / 1000

    @property
    def saving(self) -> tuple[float, float, float]:
        """In USD, and its 95% interval."""
        saved, reach = self.usage.sum("cascade_saving_usd"), Z_95 * self.usage.sum("cascade_error_usd")
        return saved, saved - reach, saved + reach
