"""Makes an evaluation's calls: within each model's limit and the cap, and again after a fault that may pass."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from feedback.examples.budget import Budget
from feedback.models import Purpose
from routing.engine.costs import Tokens
from routing.formatting import usd
from routing.models import LanguageModel
from routing.models.further_call import FurtherCall
from routing.process.spare_calls import NoRoom, SpareCalls
from routing.upstream.client import Endpoint
from routing.upstream.failures import Failure, Fault

CALLS_AT_ONCE = 8  # For each model.
PAUSES_S = (1.0, 4.0)  # Before the second try, and the third.
LONGEST_PAUSE_S = 30
FAILURES_IN_A_ROW = 10  # Then a model is left alone for the rest of the run.
WAKE_EVERY_S = 0.05

type Ask[T] = Callable[[Endpoint], Awaitable[tuple[T, Tokens]]]  # Gives its result, and the tokens that it used.


class Caller:
    def __init__(
        self,
        budget: Budget,
        calls: SpareCalls,
        before_call: Callable[[], Awaitable[None]],
        bill: Callable[[FurtherCall], Awaitable[None]],
    ) -> None:
        self.budget, self._calls, self._before_call, self._bill = budget, calls, before_call, bill
        self.stopped = False
        self.given_up: set[LanguageModel] = set()
        self._cap_note = ""
        self._doubtful_usd = 0.0
        self._slots: dict[LanguageModel, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(CALLS_AT_ONCE))
        self._in_a_row: Counter[LanguageModel] = Counter()
        self._failures: Counter[LanguageModel] = Counter()
        self._causes: dict[LanguageModel, str] = {}

    async def call[T](self, model: LanguageModel, most_usd: float, ask: Ask[T], verdict_usd: float = 0) -> T | None:
        """None if it failed, or was never made. A reply is bought only if the cap leaves `verdict_usd` to score it."""
        async with self._slots[model]:
            for pause_s in (*PAUSES_S, None):
                try:
                    return await self._try(model, most_usd, ask, verdict_usd)
                except Failure as failure:
                    blamed = failure.fault.value.blames_model
                    if pause_s is None or not blamed or failure.fault is Fault.MISCONFIGURED:
                        self.failed(model, failure.message, blamed=blamed)
                        break
                    await self._pause(min(failure.retry_after_s or pause_s, LONGEST_PAUSE_S))
        return None

    def failed(self, model: LanguageModel, cause: str, *, blamed: bool) -> None:
        """`blamed`: the fault is the model's, and not this one prompt's."""
        self._failures[model] += 1
        self._in_a_row[model] += blamed
        self._causes[model] = cause
        if self._in_a_row[model] >= FAILURES_IN_A_ROW:
            self.given_up.add(model)

    @property
    def winding_down(self) -> bool:
        """No prompt should be begun. At the cap, calls that still fit are made, so that paid replies get a verdict."""
        return self.stopped or bool(self._cap_note)

    @property
    def notes(self) -> list[str]:
        notes = [f"Spent {usd(self.budget.spent_usd)} of the cap of {usd(self.budget.cap_usd)}."]
        if self._doubtful_usd:
            notes.append(f"{usd(self._doubtful_usd)} of that is the most that failed calls may have been billed.")
        for model, count in self._failures.items():
            ending = " It was then called no more." if model in self.given_up else ""
            cause = self._causes[model].rstrip(".")
            notes.append(f"Failed calls to {model}, which give no score: {count:,}. The last: {cause:.300}.{ending}")
        return [*notes, self._cap_note] if self._cap_note else notes

    async def _try[T](self, model: LanguageModel, most_usd: float, ask: Ask[T], verdict_usd: float) -> T | None:
        if self.stopped or model in self.given_up:
            return None
        if not await self.budget.hold(most_usd, verdict_usd):
            call = f"the next call to {model}{' and its verdict' if verdict_usd else ''}"
            self._cap_note = f"Stopped at the cap: {call} could cost up to {usd(most_usd + verdict_usd)}."
            return None
        tokens, cost_usd = Tokens(0, 0), 0.0
        try:
            await self._before_call()
            if self.stopped:
                return None
            result, tokens = await self._calls.call(model, ask, waits=lambda: not self.stopped)
            cost_usd = model.prices.usd(tokens)
        except NoRoom:
            return None
        except Failure as failure:
            cost_usd = most_usd * failure.maybe_billed
            self._doubtful_usd += cost_usd
            raise
        finally:
            self.budget.settle(most_usd, cost_usd)
            if cost_usd or tokens.input:
                await self._bill(FurtherCall(model.pk, tokens, cost_usd, Purpose.EVALUATION))
        if result is not None:
            self._in_a_row[model] = 0
        return result

    async def _pause(self, seconds: float) -> None:
        while seconds > 0 and not self.stopped:
            await asyncio.sleep(min(seconds, WAKE_EVERY_S))
            seconds -= WAKE_EVERY_S
