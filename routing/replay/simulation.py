"""Running a routing policy over a trace, with simulated users whose feedback is sparse, one-sided and late."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.assessment import Assessment, assess
from routing.engine.cascade.drafts import NOBODY
from routing.engine.costs import JudgePrice
from routing.engine.inputs import NO_LABEL, Requests, Terms
from routing.engine.learning import update
from routing.engine.policy import Choices, Policy
from routing.engine.state import Divergence, State, Status
from routing.replay.baselines import Minimal, SlaRouter
from routing.replay.ledger import Ledger
from routing.replay.payback import judge_price
from routing.replay.scenario import Scenario
from routing.replay.serving import serve
from routing.replay.workload import Workload
from routing.replay.world import RatingHabits, World, parse_feedback


class Router(Protocol):
    @property
    def state(self) -> State: ...
    def noted(self, terms: Terms) -> dict[str, float]:
        """What is logged with each of the latest choices, by its name in the engine's rows."""

    def choose(self, terms: Terms, requests: Requests, alone: Bools) -> Choices:
        """`alone` marks the requests that are no tool loop."""

    def choose_again(self, requests: Requests, rejected: Ints, allowed: Bools) -> Choices: ...
    def learn(self, terms: Terms) -> None: ...


class Product:
    """The engine, called as the service calls it."""

    def __init__(self, terms: Terms, ledger: Ledger, rng: np.random.Generator) -> None:
        self._ledger = ledger
        self._choice_rng, self._rng = rng.spawn(2)
        self.state = update(None, terms, window=ledger.window, counts=ledger.counts, log=ledger, rng=self._rng)

    def noted(self, terms: Terms) -> dict[str, float]:
        return {
            name: getattr(self._policy, name) for name in ("target", "target_error", "complaint_rate", "praise_rate")
        }

    def choose(self, terms: Terms, requests: Requests, alone: Bools) -> Choices:
        self._policy, allowed = Policy(terms, self.state), np.ones((len(requests), len(terms.pool)), bool)
        return self._policy.choose(
            requests, allowed=allowed, rng=self._choice_rng, may_draft=alone if terms.cascade else None
        )

    def choose_again(self, requests: Requests, rejected: Ints, allowed: Bools) -> Choices:
        return self._policy.choose(requests, allowed=allowed, rng=self._choice_rng, rejected=rejected)

    def learn(self, terms: Terms) -> None:
        log = self._ledger
        self.state = update(self.state, terms, window=log.window, counts=log.counts, log=log, rng=self._rng)


POLICIES: dict[str, Callable[[Terms, Ledger, np.random.Generator], Router]] = {
    "sla": Product,
    "slarouter": SlaRouter,
    "minimal": Minimal,
}


@dataclass(frozen=True)
class Step:
    """What the router believed after `requests` requests."""

    requests: int
    target: float
    estimate: float | None
    low: float | None
    high: float | None
    backlog: float
    status: Status
    price: float
    divergences: tuple[Divergence, ...]


@dataclass(frozen=True, eq=False)
class Run:
    """An array entry for each turn, a step for each update, and the state once all feedback is in."""

    row: Ints  # Indexes the trace.
    model: Ints  # Indexes the trace's models.
    audit: Bools
    score: Floats
    cost: Floats  # USD, of every call that served it.
    replaced: Bools  # The user got another reply than the first.
    verified: Bools
    calls: Ints  # This and the next two have a column for each of the trace's models.
    tried: Bools
    judged: Bools
    trial_cost: Floats
    judge_cost: Floats  # Of every audit and trial, whoever answered it.
    timeline: list[Step]
    state: State
    assessment: Assessment

    @property
    def satisfaction(self) -> float:
        return float(self.score.mean())

    @property
    def cost_usd(self) -> float:
        return float(self.cost.sum())

    @property
    def all_in(self) -> Floats:
        return self.cost + self.trial_cost + self.judge_cost

    @property
    def audits(self) -> int:
        return int(self.audit.sum())


def simulate(
    workload: Workload,
    *,
    policy: str = "sla",
    feedback: str | RatingHabits = "complaints",
    audit_rate: float | None = None,
    feedback_delay: float = 100,
    requests: int | None = None,
    seed: int = 0,
    scenario: Scenario | None = None,
    judge: JudgePrice | None = None,
    warm_start: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Run:
    """Replay `requests` requests, by default the trace's length. `progress` is told how many are done so far."""
    feedback = parse_feedback(feedback) if isinstance(feedback, str) else feedback
    audit_rate = next(rate for rate in (audit_rate, feedback.audit_rate, workload.terms.audit_rate) if rate is not None)
    judge, terms = judge or judge_price(workload), replace(workload.terms, audit_rate=audit_rate)
    if policy != "sla":  # The published rules know no trials, cascade or `max_drop`.
        terms = replace(terms, target=workload.target, max_drop=None, trials=False, cascade=False)
    requests, scenario = requests or len(workload.trace) - warm_start, scenario or Scenario()
    if verifier := scenario.verifier:
        terms = replace(terms, verifier=JudgePrice(0, verifier.input_usd_per_mtok, verifier.output_usd_per_mtok))
    workload = replace(workload, terms=replace(terms, judge=judge if terms.trials else None))
    world_rng, router_rng = np.random.default_rng(seed).spawn(2)
    world = World(workload, feedback, feedback_delay, scenario, judge, world_rng)
    ledger = Ledger(workload.words, requests, feedback_delay, scenario.window_requests)
    replay = _Replay(workload, world, ledger, POLICIES[policy](world.terms, ledger, router_rng))
    if warm_start:
        replay.import_examples(warm_start)
    changes = {change.at for change in scenario.change if change.at < requests}
    bursts = [range(change.at + 1, change.at + change.burst) for change in scenario.change]
    updates = {at for at in range(0, requests, scenario.update_every) if not any(at in burst for burst in bursts)}
    with threadpool_limits(1):  # The matrices are small, so more threads only contend.
        for start, stop in pairwise(sorted({*updates, *changes, requests})):
            if start in changes:
                replay.apply(scenario, start)
            replay.serve(stop - start)
            replay.learn(all_feedback=stop == requests)
            if progress:
                progress(stop)
    return replay.finish()


class _Replay:
    def __init__(self, workload: Workload, world: World, ledger: Ledger, router: Router) -> None:
        self._trace, self._world, self._ledger, self._router = workload.trace, world, ledger, router
        self._served: list[dict[str, Any]] = []
        self._uses = np.zeros(len(self._trace.models), int)
        self._timeline: list[Step] = []
        self._terms = world.terms
        ledger.use(self._terms)

    def import_examples(self, prompts: int) -> None:
        rows, model, score, output = self._world.take_out(prompts)
        sizes = {"input_tokens": self._trace.input_tokens[rows], "output_tokens": output, "billed_tokens": np.nan}
        place = self._world.pool.searchsorted(model)
        self._ledger.add_examples(self._terms, place, row=rows, due=-1, judge=NO_LABEL, score=score, **sizes)
        self._router.learn(self._terms)

    def apply(self, scenario: Scenario, at: int) -> None:
        changes, pool = [change for change in scenario.change if change.at == at], self._world.pool
        for change in changes:
            self._world.apply(change, most_used=int(pool[self._uses[pool].argmax()]))
        self._terms = self._world.terms
        self._ledger.use(self._terms)
        self._ledger.settle(everything=any(change.pause for change in changes))
        self._router.learn(self._terms)

    def serve(self, count: int) -> None:
        rows = self._world.next_rows(count)
        requests = Requests(self._ledger.words[rows], self._trace.input_tokens[rows], self._trace.repeated[rows])
        terms, pool, replies = self._terms, self._world.pool, self._world.replies(rows)
        first = self._router.choose(terms, requests, replies.alone)
        served = serve(
            terms, pool, replies, first, lambda asked, *why: self._router.choose_again(requests[asked], *why)
        )
        choices, model = served.choices, pool[served.choices.model]
        calls, tried, drafts = (self._widened(each) for each in (served.calls, choices.trials, served.judged_drafts))
        answers = self._world.answer(rows, replies.scores, model, choices.audit, tried, drafts)
        self._noted, trials = self._router.noted(terms), answers.trials
        self._ledger.record(terms, pool, rows, requests, served, self._noted, answers)
        tried[:], tried[trials.request, trials.model] = False, ~trials.replaced
        self._uses += np.bincount(model, minlength=len(self._uses))
        self._served.append(
            {
                "row": rows,
                "model": model,
                "audit": choices.audit,
                "score": answers.score,
                "cost": (calls * replies.cost).sum(axis=1) + served.verifier_usd,
                "replaced": (choices.model != first.model) | (served.drafts.rejected != NOBODY),
                "verified": np.isfinite(served.drafts.verdict),
                "calls": calls,
                "tried": tried,
                "judged": trials.judged,
                "trial_cost": trials.trial_usd,
                "judge_cost": trials.judge_usd,
            }
        )

    def _widened(self, by_pool: NDArray[Any]) -> NDArray[Any]:
        """With a column for each of the trace's models."""
        wide = np.zeros((len(by_pool), len(self._uses)), by_pool.dtype)
        wide[:, self._world.pool] = by_pool
        return wide

    def learn(self, *, all_feedback: bool) -> None:
        self._ledger.settle(everything=all_feedback)
        self._router.learn(self._terms)
        found, steering = assess(self._ledger.window), self._router.state.steering
        self._timeline.append(
            Step(
                requests=self._ledger.count,
                target=self._noted["target"],
                estimate=found.estimate,
                low=found.low,
                high=found.high,
                backlog=steering.backlog,
                status=steering.status,
                price=steering.price,
                divergences=steering.divergences,
            )
        )

    def finish(self) -> Run:
        columns = {name: np.concatenate([batch[name] for batch in self._served]) for name in self._served[0]}
        return Run(**columns, timeline=self._timeline, state=self._router.state, assessment=assess(self._ledger.window))
