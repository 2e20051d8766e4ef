"""A replay's figures, worded once for the terminal, the JSON object and the report."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from routing.config.percentages import format_share
from routing.engine.costs import JudgePrice
from routing.formatting import usd
from routing.replay.payback import break_even
from routing.replay.references import Reference, References, references
from routing.replay.simulation import Run
from routing.replay.workload import Workload

COLUMNS = ("", "Satisfaction", "Meets target", "USD per 1,000", "Against this run", "Traffic")
POLICY_NAMES = {"sla": "SLAR Console", "slarouter": "SLARouter's rule", "minimal": "The minimal rule"}

Row = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ReplaySummary:
    workload: Workload
    run: Run
    policy: str
    feedback: str
    seed: int
    judge_price: JudgePrice
    has_scenario: bool
    warm_start: int = 0

    @cached_property
    def references(self) -> References:
        return references(self.workload, self.run.row)

    @cached_property
    def judge_cost(self) -> float:
        return float(self.run.judge_cost.sum())

    @cached_property
    def trial_cost(self) -> float:
        """Of the replies alone. Their verdicts are the judge's."""
        return float(self.run.trial_cost.sum())

    @property
    def all_in(self) -> Reference:
        return replace(self.routed, name="All in, with trials and judge", cost=float(self.run.all_in.mean()))

    @cached_property
    def routed(self) -> Reference:
        shares = np.bincount(self.run.model, minlength=len(self.workload.trace.models)) / self.requests
        return Reference(POLICY_NAMES[self.policy], self.run.satisfaction, self.run.cost_usd / self.requests, shares)

    @property
    def requests(self) -> int:
        return len(self.run.row)

    @property
    def steps(self) -> int:
        trace = self.workload.trace
        return int((trace.ends - trace.starts - 1)[self.run.row].sum())

    @property
    def target(self) -> float:
        """The mean of the targets in force, since a scenario may edit it."""
        ends, targets = np.array([(step.requests, step.target) for step in self.run.timeline]).T
        return round(float(np.average(targets, weights=np.diff(ends, prepend=0))), 6)

    @property
    def safe_model(self) -> Reference:
        return self.references.single_models[self.workload.terms.safe]

    @property
    def title(self) -> str:
        return f"{self.workload.task}: {self.requests:,} requests at a target of {format_share(round(self.target, 4))}"

    @property
    def conditions(self) -> str:
        return f"Recorded answers, simulated feedback ({self.feedback}), seed {self.seed}."

    def as_json(self) -> dict[str, Any]:
        found, others = self.run.assessment, self.references
        return {
            "task": self.workload.task,
            "policy": self.policy,
            "feedback": self.feedback,
            "seed": self.seed,
            "requests": self.requests + self.steps,
            "answers": self.requests,
            "target": self.target,
            "status": self.run.timeline[-1].status,
            "satisfaction": self.run.satisfaction,
            "estimate": found.estimate,
            "low": found.low,
            "high": found.high,
            "reachable": self.run.state.steering.reachable,
            "backlog": self.run.timeline[-1].backlog,
            "cost_usd": self.run.cost_usd,
            "replaced": int(self.run.replaced.sum()),
            "audits": self.run.audits,
            "judge_cost_usd": self.judge_cost,
            "trials": int(self.run.tried.sum()),
            "trial_cost_usd": self.trial_cost,
            "all_in_usd": float(self.run.all_in.sum()),
            "break_even_requests": self._break_even(self.safe_model),
            "shares": dict(zip(self.workload.trace.models, self.routed.shares.tolist(), strict=True)),
            "single_models": [self._reference_json(single) for single in others.single_models],
            "cheapest_compliant": self._reference_json(others.cheapest_compliant),
            "best_fixed_mix": self._reference_json(others.best_fixed_mix),
            "oracle": self._reference_json(others.oracle),
        }

    def sections(self) -> list[list[Row]]:
        """The table's rows: this run, what hindsight allows, and each model alone."""
        others = self.references
        hindsight = {
            "Cheapest compliant model": others.cheapest_compliant,
            "Best fixed mix": others.best_fixed_mix,
            "Per-request oracle": others.oracle,
        }
        singles = sorted(zip(others.single_models, self.routed.shares, strict=True), key=lambda pair: pair[0].cost)
        return [
            [self._row(each.name, each) for each in (self.routed, self.all_in)],
            [self._row(name, reference) for name, reference in hindsight.items()],
            [
                self._row(f"{one.name}{' (safe)' * (one is self.safe_model)}", one, f"{share:.1%}")
                for one, share in singles
            ],
        ]

    def findings(self) -> list[str]:
        notes = [self._belief(), self._cascade(), self._hindsight(), self._audits()]
        if self.warm_start:
            notes.append(f"{self.warm_start:,} prompts were imported first. What it cost to score them is not counted.")
        if self.requests > (prompts := len(self.workload.trace) - self.warm_start):
            notes.append(f"The trace's {prompts:,} prompts were repeated, which flatters a learner.")
        if self.steps:
            notes.append(
                f"Each tool loop counts as one request here, with the cost of its steps: {self.steps:,} in all."
            )
        if left_out := self.workload.trace.left_out:
            notes.append(f"The file's prompts of other tasks were left out: {left_out:,}.")
        if unscored := self.workload.trace.unscored:
            notes.append(f"Prompts on which a model's call or its grading failed were left out: {unscored:,}.")
        if self.has_scenario:
            notes.append("The rows that the run is compared with are for the trace as recorded, without the scenario.")
        return [note for note in notes if note]

    def _reference_json(self, reference: Reference | None) -> dict[str, Any] | None:
        if reference is None:
            return None
        return {
            "name": reference.name,
            "satisfaction": reference.satisfaction,
            "cost_usd": reference.cost * self.requests,
            "break_even_requests": self._break_even(reference),
        }

    def _row(self, name: str, reference: Reference | None, traffic: str = "") -> Row:
        if reference is None:
            return name, "", "none can", "", "", ""
        target = self.target if reference.shares is self.routed.shares else self.workload.target
        meets = "yes" if reference.satisfaction >= target - 1e-9 else "no"
        ratio = f"{reference.cost / self.routed.cost:,.2f}×" if self.routed.cost else ""
        return name, f"{reference.satisfaction:.1%}", meets, f"{reference.cost * 1000:,.4f}", ratio, traffic

    def _belief(self) -> str:
        found, status = self.run.assessment, self.run.timeline[-1].status
        if found.estimate is None:
            return f"Status: {status}. {found.audits} answered audits are too few for an estimate."
        belief = (
            f"The audits put satisfaction at {found.estimate:.1%} (95% interval {found.low:.1%} to {found.high:.1%})."
        )
        if self.policy != "sla":
            return belief
        reachable = self.run.state.steering.reachable
        limit = f" The pool can reach about {reachable:.1%}." if status == "unreachable" and reachable else ""
        return f"Status: {status.replace('_', ' ')}. {belief}{limit}"

    def _cascade(self) -> str:
        run = self.run
        if not (self.workload.terms.cascade or run.replaced.any()):
            return ""
        calls = (run.calls.sum() + run.verified.sum()) / self.requests
        return f"{run.replaced.mean():.1%} of first replies were replaced. A request paid for {calls:.2f} calls."

    def _hindsight(self) -> str:
        compliant, oracle = self.references.cheapest_compliant, self.references.oracle
        named = f"The cheapest compliant model is {compliant.name}. " if compliant else ""
        if oracle is None:
            return ""
        gap = usd(1000 * (self.routed.cost - oracle.cost))
        return f"{named}The gap to the oracle, which knows every answer beforehand, is {gap} per 1,000."

    def _audits(self) -> str:
        if not self.run.audits:
            return "No audits were drawn."
        price = self.judge_price
        by_token = f"${price.input:g} in, ${price.output:g} out per million tokens"
        rate = by_token if price.input or price.output else f"${price.verdict:g} a verdict"
        rivals = {one.name: one for one in (self.safe_model, self.references.cheapest_compliant) if one}
        return " ".join(
            [
                f"It drew {self.run.audits:,} audits ({self.run.audits / self.requests:.1%})",
                f"and {self.run.tried.sum():,} trials. To the answers' {usd(self.run.cost_usd)},",
                f"the trials add {usd(self.trial_cost)} and a judge at {rate} adds {usd(self.judge_cost)}.",
                *map(self._payback, rivals.values()),
            ]
        )

    def _payback(self, rival: Reference) -> str:
        volume = self._break_even(rival)
        if volume is None:
            return f"Against {rival.name} alone, routing saves nothing."
        beyond = ", more than this run had" * (volume > self.requests)
        return f"Against {rival.name} alone, the saving pays for that in {volume:,} requests{beyond}."

    def _break_even(self, rival: Reference) -> int | None:
        return break_even(self.judge_cost + self.trial_cost, rival.cost - self.routed.cost)
