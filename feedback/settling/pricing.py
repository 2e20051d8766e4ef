"""What a decision cost, and what the safe model would have cost in its place."""

from bisect import bisect_right
from datetime import datetime

from feedback.settling.facts import Facts
from routing.engine.costs import Prices, Tokens
from routing.models import LanguageModel, Outcome, Task
from routing.models.decision import SAFE_RATES, SafeRates


class PriceHistory:
    """Prices as they were, so that a decision which is settled again keeps its figures."""

    def __init__(self) -> None:
        self._by_model: dict[int, tuple[list[datetime], list[Prices]]] = {}

    def at(self, model_id: int, moment: datetime) -> Prices:
        if model_id not in self._by_model:
            versions = list(LanguageModel.history.filter(id=model_id).order_by("history_date", "history_id"))
            prices = [version.instance.prices for version in versions] or [
                LanguageModel.objects.get(pk=model_id).prices
            ]
            self._by_model[model_id] = [version.history_date for version in versions[1:]], prices
        changes, prices = self._by_model[model_id]
        return prices[bisect_right(changes, moment)]

    def cost_usd(self, outcome: Outcome, model_id: int) -> float:
        if outcome.cost_usd is not None:
            return outcome.cost_usd
        return self.at(model_id, outcome.reported_at).usd(outcome.tokens)


def safe_model_id(facts: Facts) -> int:
    return facts.safe_model_id or Task.objects.values_list("safe_model_id", flat=True).get(pk=facts.task_id)


def safe_cost_usd(facts: Facts, used: Tokens, prices: Prices) -> float:
    """The real request and reply, as the safe model was expected to count, cache and word them."""
    rates = SafeRates(*SAFE_RATES.unpack(facts.packed_safe_rates)) if facts.packed_safe_rates else SafeRates()
    sent = used.input * rates.input
    if rates.cached or rates.written:
        cached, written = sent * rates.cached, sent * rates.written
    else:  # Nothing was known of any cache yet.
        cached, written = used.cached * rates.input, used.written * rates.input
    return rates.calls * prices.usd(Tokens(sent, used.output * rates.output, cached, written))
