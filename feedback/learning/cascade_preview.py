"""What a cascade would save a stored task, as far as its examples can tell."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feedback.models import Example
from routing.engine.arrays import Floats
from routing.engine.cascade.preview import LEAST_PROMPTS, Answered, Preview, preview
from routing.engine.costs import PriceTable
from routing.engine.exploration import Exploration
from routing.engine.forecast import Forecaster
from routing.engine.inputs import Requests, Terms
from routing.engine.learner import Learner
from routing.engine.planner import SETTLED
from routing.engine.pricing import Frontier
from routing.engine.training import EXAMPLE_ROWS
from routing.engine.words import stack_words
from routing.models import LanguageModel, Task

SETTLED_ERROR = 0.01


def cascade_preview(
    task: Task, pool: Sequence[LanguageModel], terms: Terms, learner: Learner, target: float
) -> Preview | None:
    """On the prompts that all of the models with examples have answered. Its `drafters` index `pool`."""
    places = {(model.pk, model.revision): at for at, model in enumerate(pool)}
    stored = Example.objects.filter(task=task, word_format=learner.word_format).order_by("prompt_digest")
    by_prompt: dict[str, dict[int, Example]] = defaultdict(dict)
    for example in stored[:EXAMPLE_ROWS]:
        if (at := places.get((example.model_id, example.model_revision))) is not None:
            by_prompt[example.prompt_digest][at] = example
    counts = Counter(at for examples in by_prompt.values() for at in examples)
    known = sorted(at for at, count in counts.items() if count >= max(len(by_prompt) / 2, LEAST_PROMPTS))
    table = [[examples[at] for at in known] for examples in by_prompt.values() if examples.keys() >= set(known)]
    if len(known) < 2 or not table:
        return None

    def column(name: str) -> Floats:
        return np.array([[getattr(example, name) for example in row] for row in table], np.float64)

    terms = replace(terms, pool=tuple(terms.pool[at] for at in known), safe=0)
    estimated, billed, digests = column("input_tokens"), column("billed_tokens"), column("answer_digest")
    used = (
        np.where(np.isnan(billed), estimated, billed),
        *map(column, ("output_tokens", "cached_tokens", "cache_write_tokens")),
    )
    answered = Answered(
        scores=column("score"),
        cost=PriceTable([model.prices for model in terms.pool]).usd(*used),
        tokens=used[1],
        confidence=column("confidence"),
        answers=np.where(np.isnan(digests), -1 - np.arange(len(known)), digests).astype(np.int64),
    )
    forecaster = Forecaster(terms, learner)
    words = stack_words([bytes(row[0].word_counts) for row in table])
    forecast = forecaster.forecast(Requests(words, estimated[:, 0], column("repeated")[:, 0]))
    frontier = Frontier.of(forecast, Exploration.of(forecaster.learner, {}, seed=0))
    found = preview(answered, forecast, frontier.price_for(target, age=SETTLED, error=SETTLED_ERROR))
    return found and replace(found, drafters=tuple(known[at] for at in found.drafters))
