"""Replays what goes wrong in real life, half-way through a run or throughout, and checks that the router copes.

python -m benchmarks.scenarios FOLDER [--only judge]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from benchmarks.replays import HELD_WITHIN, covers, load_folder, margin, parser, print_table, runs_of, with_pool
from routing.replay.references import references
from routing.replay.scenario import Change, Judge, Scenario
from routing.replay.simulation import Run, simulate
from routing.replay.workload import Workload

AT = 5_000
RECENT = slice(AT + 2_000, AT + 3_000)


@dataclass(frozen=True)
class Case:
    """One scenario on one workload. `passes` gives None where the run's pool leaves no way to pass."""

    scenario: Scenario
    passes: Callable[[Run], bool | None]
    feedback: str = "complaints"
    delay: float = 100
    workload: Workload | None = None


def midway(**change: object) -> Scenario:
    return Scenario(change=[Change.model_validate({"at": AT, **change})])


def most_used(run: Run) -> int:
    return int(np.bincount(run.model[:AT]).argmax())


def held(run: Run) -> bool:
    return margin(run) >= -HELD_WITHIN


def estimated(run: Run) -> bool:
    return run.assessment.estimate is not None and abs(run.assessment.estimate - run.satisfaction) <= 0.03


def recovered(run: Run) -> bool:
    return bool(run.score[RECENT].mean() >= run.timeline[-1].target - 0.02)


def loses_a_model(workload: Workload, **change: object) -> Case:
    def passes(run: Run) -> bool | None:
        others = np.delete(workload.trace.scores.mean(axis=0), most_used(run))
        gone = not change.get("leaves") or most_used(run) not in run.model[AT:]
        return recovered(run) and gone if others.max(initial=0) >= workload.terms.target else None

    return Case(midway(**change), passes)


def upstream_changes(workload: Workload) -> Case:
    return loses_a_model(workload, answers_like=workload.trace.models[workload.trace.scores.mean(axis=0).argmin()])


def model_joins(workload: Workload) -> Case | None:
    """The best model is absent at first, then joins a fifth cheaper than any model of the best fixed mix."""
    mix, cost = references(workload).best_fixed_mix, workload.cost.mean(axis=0)
    if mix is None:
        return None
    best = int(workload.trace.scores.mean(axis=0).argmax())
    factor = float(0.8 * cost[mix.shares > 0].min() / cost[best])
    scenario = midway(model=workload.trace.models[best], joins=True, price_factor=factor)
    return Case(scenario, lambda run: bool(np.mean(run.model[RECENT] == best) > 0.5))


def bad_model_joins(workload: Workload) -> Case:
    """The cheapest model is absent at first, then joins at half its price and satisfies one user in five."""
    model, scores = int(workload.cost.mean(axis=0).argmin()), workload.trace.scores.copy()
    scores[:, model] = 0.2
    scenario = midway(model=workload.trace.models[model], joins=True, price_factor=0.5)
    bad = replace(workload, trace=replace(workload.trace, scores=scores, same_as=None))
    return Case(scenario, lambda run: bool(np.mean(run.model[AT : AT + 400] == model) <= 0.05), workload=bad)


def topics_shift(workload: Workload) -> Case | None:
    topics = sorted(set(workload.trace.topics))
    if len(topics) < 2:
        return None
    return Case(Scenario(change=[Change(at=0, topics=topics[::2]), Change(at=AT, topics=topics[1::2])]), held)


def target_rises(workload: Workload) -> Case:
    target = workload.terms.target
    return Case(Scenario(change=[Change(at=0, target=target - 0.05), Change(at=AT, target=target)]), recovered)


def no_audits(workload: Workload, feedback: str) -> Case:
    def passes(run: Run) -> bool:
        unverified = all(step.status == "unverified" and step.estimate is None for step in run.timeline)
        return unverified and bool(np.mean(run.model[500:] == workload.terms.safe) >= 0.94)

    return Case(Scenario(audits_answered=0), passes, feedback)


def out_of_reach(workload: Workload) -> Case | None:
    best = float(workload.trace.scores.mean(axis=0).max())

    def passes(run: Run) -> bool:
        steering = run.state.steering
        return steering.status == "unreachable" and abs((steering.reachable or 0) - best) <= 0.05

    return Case(Scenario(change=[Change(at=0, target=best + 0.1)]), passes) if best < 0.89 else None


def one_model(workload: Workload) -> Case:
    best = int(workload.trace.scores.mean(axis=0).argmax())
    return Case(Scenario(), held, workload=with_pool(workload, [best], workload.terms.target))


def repriced(workload: Workload, rank: int, times_cheapest: float) -> Case:
    """The model of this rank by cost is priced at a multiple of the cheapest one's cost."""
    cost = workload.cost.mean(axis=0)
    model = int(cost.argsort()[rank])
    factor = float(times_cheapest * cost.min() / cost[model])
    return Case(Scenario(change=[Change(at=0, model=workload.trace.models[model], price_factor=factor)]), held)


BACK = "back within 2 points in 3,000 requests"
CLOSE = "estimate within 3 points"
CASES: dict[str, tuple[str, Callable[[Workload], Case | None]]] = {
    "The most used model loses 20 points": (BACK, lambda w: loses_a_model(w, loses_points=20)),
    "It leaves": (f"gets none; {BACK}", lambda w: loses_a_model(w, leaves=True)),
    "Its upstream becomes the worst model": (BACK, upstream_changes),
    "Its price rises tenfold": ("held", lambda w: Case(midway(price_factor=10), held)),
    "A better, cheaper model joins": ("has most traffic in 3,000 requests", model_joins),
    "A model that satisfies 20% joins": ("gets at most 5% of the next 400", bad_model_joins),
    "Every topic is replaced": ("held", topics_shift),
    "The target rises by 5 points": (BACK, target_rises),
    "Reporting differs fourfold by topic": (
        CLOSE,
        lambda w: Case(Scenario(topic_reporting_spread=4), estimated) if len(set(w.trace.topics)) > 1 else None,
    ),
    "Reporting halves": (CLOSE, lambda w: Case(midway(reporting_factor=0.5), estimated)),
    "Thumbs on 2% of answers": ("held", lambda w: Case(Scenario(), held, "0.04,0.01")),
    "Half the audits go unanswered": ("held", lambda w: Case(Scenario(audits_answered=0.5), held)),
    "300 requests a day": ("held", lambda w: Case(Scenario(window_requests=9_000, update_every=50), held, delay=1)),
    "A burst of 3,000 after a silent week": ("held", lambda w: Case(midway(pause=True, burst=3_000), held)),
    "No audit is answered": ("`unverified`, on the safe model", lambda w: no_audits(w, "complaints")),
    "No feedback at all": ("`unverified`, on the safe model", lambda w: no_audits(w, "0,0")),
    "The target is 10 points out of reach": ("`unreachable`, level within 5 points", out_of_reach),
    "A pool of one model": ("held", one_model),
    "A free model": ("held", lambda w: repriced(w, 0, 0)),
    "Two models at one price": ("held", lambda w: repriced(w, 1, 1)),
    "A lenient judge, 200 pairs": (
        "interval covers the truth",
        lambda w: Case(Scenario(judge=Judge(passes_bad=0.25, fails_good=0.05, reviewed=0.4)), covers),
    ),
}


def measure(name: str, workloads: dict[str, Workload], options: argparse.Namespace) -> list[str]:
    check, build = CASES[name]
    passed, kept, covered, errors = [], [], [], defaultdict(list)
    for title, workload, seed in runs_of(workloads, options):
        if (case := build(workload)) is None:
            continue
        run = simulate(
            case.workload or workload,
            feedback=case.feedback,
            feedback_delay=case.delay,
            requests=options.requests,
            seed=seed,
            scenario=case.scenario,
        )
        if (verdict := case.passes(run)) is None:
            continue
        passed.append(verdict)
        kept.append(held(run))
        if run.assessment.estimate is not None:
            covered.append(covers(run))
            errors[title].append(100 * (run.assessment.estimate - run.satisfaction))
    if not passed:
        return [name, check, "0", "–", "–", "–", "–"]
    bias = [fmean(each) for each in errors.values()]
    estimates = [f"{fmean(covered):.0%}", f"{min(bias):+.1f} to {max(bias):+.1f}"] if covered else ["–", "–"]
    return [name, check, str(len(passed)), f"{fmean(passed):.0%}", f"{fmean(kept):.0%}", *estimates]


def main() -> None:
    arguments = parser(__doc__, seeds=10)
    arguments.add_argument(
        "--only", nargs="+", default=[""], help="the scenarios with any of these words in their name"
    )
    options = arguments.parse_args()
    if options.requests < RECENT.stop:
        arguments.error(f"the scenarios need at least {RECENT.stop} requests")
    workloads = load_folder(options.folder)
    print_table(
        ["Scenario", "Check", "Runs", "Passed", "Held", "Covered", "Mean error by workload"],
        (measure(name, workloads, options) for name in CASES if any(word in name for word in options.only)),
    )


if __name__ == "__main__":
    main()
