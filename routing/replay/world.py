"""The truth of a replay, which the router never sees: the prompts to come, the models' answers and the users."""

from dataclasses import dataclass, replace

import numpy as np

from routing.config.input_files import InputError
from routing.engine.arrays import Bools, Floats, Ints
from routing.engine.costs import JudgePrice, safe_place
from routing.engine.inputs import NO_LABEL, Terms
from routing.replay.scenario import Change, Check, Judge, Scenario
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
class Replies:
    """What each model would reply to some requests, as arrays of [requests, models]."""

    scores: Floats
    cost: Floats
    output_tokens: Floats
    confidence: Floats
    same_as: Ints
    rejected: Bools  # By the application's check.
    doubted: Bools  # By the verifier.
    input_tokens: Floats  # This and the next are [requests].
    alone: Bools  # It is no tool loop.


@dataclass(frozen=True, eq=False)
class Trials:
    """An entry for each trial of some requests, then the bill for each request's trials and verdicts."""

    request: Ints
    model: Ints
    verdict: Ints
    replaced: Bools  # It is no trial, but a draft that was not delivered.
    used: dict[str, Floats]
    judged: Bools  # [requests, models]: the replies that the judge read.
    trial_usd: Floats
    judge_usd: Floats


@dataclass(frozen=True, eq=False)
class Answers:
    """What came of some requests. Each verdict is what its source would say, and the delays count requests."""

    score: Floats
    used: dict[str, Floats]  # The turns' sums, by their names in the engine's `Rows`.
    rating: Ints
    reviewer: Ints
    judge: Ints
    rating_delay: Floats
    audit_delay: Floats
    trials: Trials


class World:
    """Models are numbered as in the trace, whether or not they are in the pool."""

    def __init__(
        self,
        workload: Workload,
        feedback: RatingHabits,
        delay: float,
        scenario: Scenario,
        judge_price: JudgePrice,
        rng: np.random.Generator,
    ) -> None:
        trace = self._trace = workload.trace
        scenario.check_names(trace.models, set(trace.topics))
        self._terms, self._feedback, self._delay, self._scenario = workload.terms, feedback, delay, scenario
        self._order_rng, self._rng, self._trial_rng, self._reply_rng = rng.spawn(4)
        self._judge_price, self._judge = judge_price, scenario.judge or (Judge() if workload.terms.judge else None)
        unlike = np.tile(np.arange(len(trace.models)), (len(trace), 1))
        self._same_as = unlike if trace.same_as is None else trace.same_as.copy()
        unknown = np.full(trace.scores.shape, np.nan)
        self._confidence = unknown if trace.confidence is None else trace.confidence.copy()
        self._scores, self._tokens = trace.scores.copy(), trace.tokens.copy()
        self._models = list(workload.terms.pool)
        self._reprice()
        joining = {change.model for change in scenario.change if change.joins}
        self._present = np.array([name not in joining for name in trace.models])
        self._asked, self._upcoming = np.arange(len(trace)), np.arange(0)
        self._taken_out = np.arange(0)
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

    def take_out(self, count: int) -> tuple[Ints, Ints, Floats, Floats]:
        """Prompts that are never asked, as a file of results has them: each one's row, model, score and output."""
        self._taken_out = self._trial_rng.permutation(self._asked)[:count]
        self._asked = np.setdiff1d(self._asked, self._taken_out)
        rows, model = np.repeat(self._taken_out, len(self.pool)), np.tile(self.pool, count)
        return rows, model, self._scores[rows, model], self._used["output_tokens"][rows, model]

    def next_rows(self, count: int) -> Ints:
        """The trace's next rows. It is reshuffled each time that it runs out."""
        while len(self._upcoming) < count:
            self._upcoming = np.append(self._upcoming, self._order_rng.permutation(self._asked))
        rows, self._upcoming = self._upcoming[:count], self._upcoming[count:]
        return rows

    def replies(self, rows: Ints) -> Replies:
        scores, check, verifier = self._scores[rows], self._scenario.check, self._scenario.verifier
        if check or verifier:  # They and the user must see the same reply, so its chance is settled here.
            scores = (self._reply_rng.random(scores.shape) < scores).astype(np.float64)
        alone = (self._trace.ends - self._trace.starts == 1)[rows]
        return Replies(
            scores=scores,
            cost=self._cost[rows],
            input_tokens=self._trace.input_tokens[rows],
            output_tokens=self._used["output_tokens"][rows],
            confidence=self._confidence[rows],
            same_as=self._same_as[rows],
            rejected=self._rejected_by(check, scores) & alone[:, None],
            doubted=self._rejected_by(verifier, scores),
            alone=alone,
        )

    def _rejected_by(self, check: Check | None, scores: Floats) -> Bools:
        if check is None:
            return np.zeros(scores.shape, bool)
        return self._reply_rng.random(scores.shape) < np.where(scores > 0, check.rejects_good, check.catches_bad)

    def answer(self, rows: Ints, scores: Floats, model: Ints, audit: Bools, tried: Bools, replaced: Bools) -> Answers:
        """`scores`, `tried` and `replaced` are [requests, models]. The last marks drafts for the judge."""
        score = scores[np.arange(len(rows)), model]
        mood, speaks, answers, errs, reviews = self._rng.random((5, len(rows)))
        delays = self._delay * np.minimum(self._rng.exponential(size=(2, len(rows))), MAX_DELAY)
        happy = mood < score
        rate = np.where(happy, self._feedback.praise_rate, self._feedback.complaint_rate) * self._keenness[rows]
        reviewer = np.where(answers < self._scenario.audits_answered, happy, NO_LABEL)
        verdict = np.full(len(rows), NO_LABEL)
        if judge := self._judge:
            wrong = errs < np.where(happy, judge.fails_good, judge.passes_bad)
            verdict = np.where(reviewer == NO_LABEL, NO_LABEL, happy ^ wrong)
            reviewer = np.where(reviews < judge.reviewed, reviewer, NO_LABEL)
        trials = self._try(rows, scores, model, audit, tried, replaced, verdict)
        used = {name: sums[rows, model] for name, sums in self._used.items()}
        rating = np.where(speaks < rate, happy, NO_LABEL)
        return Answers(score, used, rating, reviewer, verdict, delays[0], delays[1], trials)

    def _try(
        self, rows: Ints, scores: Floats, served: Ints, audit: Bools, tried: Bools, replaced: Bools, verdicts: Ints
    ) -> Trials:
        """Replies with the same answer are read once. A tool loop cannot be tried, since the application runs it."""
        trace = self._trace
        judged = audit[:, None] & (served[:, None] == np.arange(len(trace.models)))
        request, model = np.nonzero(
            (tried | replaced) & ((verdicts != NO_LABEL) & (trace.ends - trace.starts == 1)[rows])[:, None]
        )
        mood, errs = self._trial_rng.random((2, len(request)))
        happy, judge = mood < scores[request, model], self._judge or Judge()
        said = (happy ^ (errs < np.where(happy, judge.fails_good, judge.passes_bad))).astype(int)
        known = {(at, self._same_as[rows[at], served[at]]): verdicts[at] for at in set(request.tolist())}
        for number, (at, each) in enumerate(zip(request.tolist(), model.tolist(), strict=True)):
            judged[at, each] = (key := (at, self._same_as[rows[at], each])) not in known
            said[number] = known.setdefault(key, said[number])
        last = trace.ends[rows] - 1
        read = trace.estimated_tokens[last, None] + self._tokens[1, last]
        return Trials(
            request,
            model,
            said,
            replaced[request, model],
            {name: sums[rows[request], model] for name, sums in self._used.items()},
            judged,
            trial_usd=np.bincount(request, (self._cost[rows] * tried)[request, model], len(rows)).astype(np.float64),
            judge_usd=(judged * self._judge_price.usd(read)).sum(axis=1),
        )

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
            self._terms = replace(self._terms, target=change.target, max_drop=None)
        if change.topics is not None:
            self._asked, self._upcoming = (
                np.setdiff1d(np.flatnonzero(np.isin(self._trace.topics, change.topics)), self._taken_out),
                np.arange(0),
            )
        if change.reporting_factor is not None:
            self._keenness = self._keenness * change.reporting_factor

    def _change_model(self, change: Change, index: int) -> None:
        model, scores = self._models[index], self._scores[:, index]
        if change.answers_like is not None:
            other = self._trace.models.index(change.answers_like)
            scores[:], self._tokens[:, :, index] = self._trace.scores[:, other], self._trace.tokens[:, :, other]
            self._confidence[:, index] = np.nan if (own := self._trace.confidence) is None else own[:, other]
            model = replace(model, key=f"{self._trace.models[index]}@{change.at}")
        if change.loses_points or change.answers_like is not None:  # Its recorded answers are no longer its own.
            self._same_as[:, index] = -1 - index
        if change.loses_points:
            # A loss spoils a share of the good answers, and a gain mends a share of the bad.
            room = scores if change.loses_points > 0 else 1 - scores
            scores -= room * np.clip(change.loses_points / 100 / max(room.mean(), 1e-9), -1, 1)
        if (factor := change.price_factor) is not None:
            model = replace(model, prices=model.prices.times(factor))
        self._models[index] = model
        self._reprice()
        self._present[index] = (self._present[index] or change.joins) and not change.leaves
