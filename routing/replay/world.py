"""The truth of a replay, which the router never sees: the prompts to come, the models' answers and the users."""

from dataclasses import dataclass, replace

import numpy as np

from routing.config.input_files import InputError
from routing.engine.arrays import Floats, Ints
from routing.engine.costs import safe_place
from routing.engine.inputs import NO_LABEL, Terms
from routing.replay.scenario import Change, Scenario
from routing.replay.workload import Workload

MAX_DELAY = 20  # Times the mean delay.


@dataclass(frozen=True)
class RatingHabits:
    """The chances that an unhappy and a happy user say so, and the audit rate if it is not the task's own."""

    complaint_rate: float
    praise_rate: float
    audit_rate: float | None = None


FEEDBACK = {
    "complaints": RatingHabits(0.40, 0.05),
    "complaints-only": RatingHabits(0.30, 0.0),
    "sparse": RatingHabits(0.10, 0.02),
    "praise": RatingHabits(0.05, 0.30),
    "random": RatingHabits(0.0, 0.0, audit_rate=0.20),
}


def parse_feedback(text: str) -> RatingHabits:
    """A name from FEEDBACK, or two rates such as "0.05,0.01"."""
    if text.lower() in FEEDBACK:
        return FEEDBACK[text.lower()]
    try:
        complaint_rate, praise_rate = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f'feedback "{text}" is neither two rates, as in 0.05,0.01, nor {", ".join(FEEDBACK)}'
        ) from None
    if not (0 <= complaint_rate <= 1 and 0 <= praise_rate <= 1):
        raise InputError(f'feedback "{text}": each rate is a chance, from 0 to 1')
    return RatingHabits(complaint_rate, praise_rate)


@dataclass(frozen=True, eq=False)
class Answers:
    """What came of some requests. Each verdict is what its source would say, and the delays count requests."""

    score: Floats
    cost: Floats
    used: dict[str, Floats]  # The turns' sums, by their names in the engine's `Rows`.
    rating: Ints
    reviewer: Ints
    judge: Ints
    rating_delay: Floats
    audit_delay: Floats


class World:
    """Models are numbered as in the trace, whether or not they are in the pool."""

    def __init__(
        self, workload: Workload, feedback: RatingHabits, delay: float, scenario: Scenario, rng: np.random.Generator
    ) -> None:
        trace = self._trace = workload.trace
        scenario.check_names(trace.models, set(trace.topics))
        self._terms, self._feedback, self._delay, self._scenario = workload.terms, feedback, delay, scenario
        self._order_rng, self._rng = rng.spawn(2)
        self._scores, self._tokens = trace.scores.copy(), trace.tokens.copy()
        self._models = list(workload.terms.pool)
        self._reprice()
        joining = {change.model for change in scenario.change if change.joins}
        self._present = np.array([name not in joining for name in trace.models])
        self._asked, self._upcoming = np.arange(len(trace)), np.arange(0)
        topics, topic = np.unique(trace.topics, return_inverse=True)
        keenness = scenario.topic_reporting_spread ** self._rng.permutation(np.linspace(-0.5, 0.5, len(topics)))[topic]
        self._keenness = keenness / keenness.mean()

    @property
    def pool(self) -> Ints:
        return np.flatnonzero(self._present)

    @property
    def terms(self) -> Terms:
        if not self._present.any():
            raise InputError("scenario: no model is left in the pool")
        pool = tuple(self._models[index] for index in self.pool)
        named = self.pool.tolist().index(self._terms.safe) if self._present[self._terms.safe] else None
        return replace(self._terms, pool=pool, safe=safe_place([model.prices for model in pool], named))

    def next_rows(self, count: int) -> Ints:
        """The trace's next rows. It is reshuffled each time that it runs out."""
        while len(self._upcoming) < count:
            self._upcoming = np.append(self._upcoming, self._order_rng.permutation(self._asked))
        rows, self._upcoming = self._upcoming[:count], self._upcoming[count:]
        return rows

    def answer(self, rows: Ints, model: Ints) -> Answers:
        score = self._scores[rows, model]
        mood, speaks, answers, errs, reviews = self._rng.random((5, len(rows)))
        delays = self._delay * np.minimum(self._rng.exponential(size=(2, len(rows))), MAX_DELAY)
        happy = mood < score
        rate = np.where(happy, self._feedback.praise_rate, self._feedback.complaint_rate) * self._keenness[rows]
        reviewer = np.where(answers < self._scenario.audits_answered, happy, NO_LABEL)
        verdict = np.full(len(rows), NO_LABEL)
        if judge := self._scenario.judge:
            wrong = errs < np.where(happy, judge.fails_good, judge.passes_bad)
            verdict = np.where(reviewer == NO_LABEL, NO_LABEL, happy ^ wrong)
            reviewer = np.where(reviews < judge.reviewed, reviewer, NO_LABEL)
        used = {name: sums[rows, model] for name, sums in self._used.items()}
        rating = np.where(speaks < rate, happy, NO_LABEL)
        return Answers(score, self._cost[rows, model], used, rating, reviewer, verdict, *delays)

    def _reprice(self) -> None:
        trace = replace(self._trace, tokens=self._tokens)
        self._cost = trace.cost(self._models)
        names = ("billed_tokens", "output_tokens", "cached_tokens", "written_tokens")
        self._used = {name: trace.by_turn(tokens) for name, tokens in zip(names, trace.tokens, strict=True)}
        for name, sums in (
            ("calls", trace.ends - trace.starts),
            ("estimated_tokens", trace.by_turn(trace.estimated_tokens)),
        ):
            self._used[name] = np.broadcast_to(sums[:, None], self._cost.shape)

    def apply(self, change: Change, most_used: int) -> None:
        index = most_used if change.model is None else self._trace.models.index(change.model)
        self._change_model(change, index)
        if change.target is not None:
            self._terms = replace(self._terms, target=change.target)
        if change.topics is not None:
            self._asked, self._upcoming = np.flatnonzero(np.isin(self._trace.topics, change.topics)), np.arange(0)
        if change.reporting_factor is not None:
            self._keenness = self._keenness * change.reporting_factor

    def _change_model(self, change: Change, index: int) -> None:
        model, scores = self._models[index], self._scores[:, index]
        if change.answers_like is not None:
            other = self._trace.models.index(change.answers_like)
            scores[:], self._tokens[:, :, index] = self._trace.scores[:, other], self._trace.tokens[:, :, other]
            model = replace(model, key=f"{self._trace.models[index]}@{change.at}")
        if change.loses_points:
            # A loss spoils a share of the good answers, and a gain mends a share of the bad.
            room = scores if change.loses_points > 0 else 1 - scores
            scores -= room * np.clip(change.loses_points / 100 / max(room.mean(), 1e-9), -1, 1)
        if (factor := change.price_factor) is not None:
            model = replace(model, prices=model.prices.times(factor))
        self._models[index] = model
        self._reprice()
        self._present[index] = (self._present[index] or change.joins) and not change.leaves
