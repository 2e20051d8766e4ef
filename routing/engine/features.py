"""From word counts and length to the few numbers that predictions are made from."""

from dataclasses import dataclass

import numpy as np

# scikit-learn takes a second to import, and only the process that trains needs it.
lazy from sklearn.feature_extraction.text import TfidfTransformer
lazy from sklearn.utils.extmath import randomized_svd

from routing.engine.arrays import Floats
from routing.engine.inputs import Requests
from routing.engine.words import BUCKETS, Vocabulary

TOPICS = 24
FEATURES = 3 + TOPICS  # A constant, the log of the request's length, the topics, and the log of the question's length.
MIN_PROMPTS = 2 * TOPICS
MAX_SCORE = 4.0  # In standard deviations: an odd prompt must not get an extreme prediction.
MIN_LENGTH_SPREAD = 0.2
EVERYWHERE = 0.95  # A word that this share of the prompts have weighs nothing.


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardised log length and topic scores, fitted to a task's own prompts."""

    vocabulary: Vocabulary
    centre: Floats  # [FEATURES]
    scale: Floats  # [FEATURES]

    @classmethod
    def blank(cls) -> Projection:
        """The projection of a task with too few prompts to tell them apart."""
        vocabulary = Vocabulary(np.ones(BUCKETS, np.float32), np.zeros((BUCKETS, TOPICS), np.float32))
        return cls(vocabulary, np.zeros(FEATURES), np.eye(FEATURES)[0])

    @property
    def is_fitted(self) -> bool:
        return bool(self.scale[1])

    @classmethod
    def fit(cls, requests: Requests, rng: np.random.Generator) -> Projection:
        """Latent semantic analysis: TF-IDF, then a truncated SVD. Each of `requests` has words."""
        if len(requests) < MIN_PROMPTS:
            return cls.blank()
        counts = requests.words.matrix()
        tfidf = TfidfTransformer().fit(counts)
        tfidf.idf_ = np.where(tfidf.idf_ < 1 - np.log(EVERYWHERE), 0, tfidf.idf_)
        weighted = tfidf.transform(counts)
        _, _, axes = randomized_svd(weighted, TOPICS, n_iter=2, random_state=int(rng.integers(2**31)))
        # Half precision is what a snapshot stores.
        basis = np.ascontiguousarray(axes.T.astype(np.float16), np.float32)
        columns = np.column_stack(
            [np.log1p(requests.input_tokens), weighted @ basis, np.log1p(requests.words.totals())]
        )
        spread = np.maximum(columns.std(axis=0), [MIN_LENGTH_SPREAD, *[0.02] * TOPICS, MIN_LENGTH_SPREAD])
        vocabulary = Vocabulary(tfidf.idf_.astype(np.float32), basis)
        return cls(vocabulary, np.append(0, columns.mean(axis=0)), np.append(1, 1 / spread))

    def features(self, requests: Requests) -> Floats:
        """A request without words, because they were erased or are of another format, is taken to be typical."""
        raw, totals = np.ones((len(requests), FEATURES)), requests.words.totals()
        raw[:, 1] = np.log1p(requests.input_tokens)
        raw[:, 2:-1] = requests.words.topics(self.vocabulary)
        raw[:, -1] = np.log1p(totals)
        raw -= self.centre
        raw *= self.scale
        raw[totals == 0, 2:] = 0
        np.maximum(raw, -MAX_SCORE, out=raw)
        return np.minimum(raw, MAX_SCORE, out=raw)
