"""Made-up rows and workloads for the engine, whose truth is known."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from hypothesis import strategies as st

from routing.engine.cascade.drafts import Drafts
from routing.engine.costs import Prices
from routing.engine.evidence import Evidence, tally
from routing.engine.inputs import NO_LABEL, Counts, PoolModel, Rows, Terms
from routing.engine.learning import update
from routing.engine.regression import logit, sigmoid
from routing.engine.words import stack_words
from routing.replay.trace import Trace
from routing.replay.workload import Workload

EASY, HARD = "hello thanks please greet the team", "prove the integral of this matrix converges"


def make_terms(prices=(0.2, 2.0), target=0.75, **changes):
    pool = tuple(PoolModel(f"m{index}", Prices(price, 4 * price)) for index, price in enumerate(prices))
    return replace(Terms(target, 0.05, False, pool, safe=len(pool) - 1), **changes)


@cache
def make_workload(quality=(0.65, 0.9), prices=(0.2, 2.0), target=0.75):
    """Half of the prompts are easy and half are hard, and their words tell which."""
    rng, size = np.random.default_rng(0), 1_000
    hard, terms = np.arange(size) % 2, make_terms(prices, target)
    prompts = [" ".join(rng.choice((EASY, HARD)[kind].split(), 6)) for kind in hard]
    scores = sigmoid(np.array([logit(level) for level in quality]) + 0.6 - 1.2 * hard[:, None])
    tokens = rng.uniform(50, 300, size)
    topics = [("easy", "hard")[kind] for kind in hard]
    used = np.zeros((4, *scores.shape))
    used[0], used[1] = tokens[:, None], 100
    trace = Trace(prompts, topics, terms.keys, scores, np.zeros(size), np.arange(size), range(size), tokens, used)
    return Workload.of("task", trace, terms)


def make_rows(count, **columns):
    """Silent, unaudited rows of the first model, unless `columns` say otherwise."""
    defaults = {
        "ordinal": np.arange(count),
        "model": 0,
        "routed": True,
        "target": 0.75,
        "target_error": 0.0,
        "example": False,
        "score": np.nan,
        "predicted": 0.8,
        "complaint_rate": 0.4,
        "praise_rate": 0.05,
        "probability": 1.0,
        "audit_probability": 0.0,
        "rating": NO_LABEL,
        "rating_is_random": False,
        "waited": True,
        "reviewer": NO_LABEL,
        "judge": NO_LABEL,
        "capped": False,
        "difficulty": 0.2,
        **dict.fromkeys(("input_tokens", "estimated_tokens", "billed_tokens"), 100.0),
        **dict.fromkeys(("repeated", "moved", "cached_tokens", "written_tokens"), 0.0),
        "calls": 1.0,
        "output_tokens": 100.0,
    }
    arrays = {name: np.broadcast_to(column, count) for name, column in (defaults | columns).items()}
    return Rows(**arrays, drafts=Drafts.none(count).values, words=stack_words([b""] * count))


def users(rng, truth, *, rates=(0.4, 0.05), audited=0.05, **columns):
    """Rows whose users are satisfied with chance `truth`, and who really was."""
    count = len(truth)
    happy, drawn = rng.random(count) < truth, rng.random(count) < audited
    said = {
        "rating": np.where(rng.random(count) < np.where(happy, rates[1], rates[0]), happy, NO_LABEL),
        "audit_probability": drawn * audited,
        "reviewer": np.where(drawn, happy, NO_LABEL),
    }
    return make_rows(count, **said | columns), happy


def by_model(rows):
    values = tally(rows).values
    return Evidence((rows.model == np.unique(rows.model)[:, None]) @ values)


@dataclass
class FixedLog:
    rows: Rows

    def latest(self, count, among, *, word_format):
        kept = {"all": True, "waited": self.rows.waited, "probes": self.rows.audit_probability > 0}[among]
        return self.rows[np.flatnonzero(np.broadcast_to(kept, len(self.rows)))[-count:]]

    def examples(self, count, *, word_format):
        return self.rows[:0]


def learn(rows, terms=None, previous=None):
    """One update over a whole log."""
    counts = Counts(routed=len(rows), counted=len(rows))
    rng = np.random.default_rng(0)
    return update(previous, terms or make_terms(), window=by_model(rows), log=FixedLog(rows), rng=rng, counts=counts)


SHARE, LABEL = st.floats(0, 1), st.sampled_from([NO_LABEL, 0, 1])
ROW = st.fixed_dictionaries(
    dict.fromkeys(["predicted", "complaint_rate", "praise_rate"], SHARE)
    | dict.fromkeys(["rating", "reviewer", "judge"], LABEL)
    | dict.fromkeys(["waited", "rating_is_random"], st.booleans())
    | {"model": st.integers(-1, 1), "audit_probability": st.sampled_from([0, 0.001, 0.05, 1])}
)
ANY_ROWS = st.lists(ROW, min_size=1, max_size=8).map(
    lambda rows: make_rows(20 * len(rows), **{name: [row[name] for row in rows] * 20 for name in rows[0]})
)
