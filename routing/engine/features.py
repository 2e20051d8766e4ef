"""From word counts and length to the few numbers that predictions are made from."""

from dataclasses import dataclass

import numpy as np

from routing.engine.arrays import Floats
from routing.engine.words import BUCKETS, Vocabulary, Words

TOPICS = 24
FEATURES = 2 + TOPICS  # A constant and the log of the length come first.
MIN_PROMPTS = 2 * TOPICS
MAX_SCORE = 4.0  # In standard deviations: an odd prompt must not get an extreme prediction.
MIN_LENGTH_SPREAD = 0.2


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardised log length and topic scores, fitted to a task's own prompts."""

    vocabulary: Vocabulary
    centre: Floats  # [FEATURES]
    scale: Floats  # [FEATURES]

    @classmethod
    def blank(cls) -> "Projection":
        """The projection of a task with too few prompts to tell them apart."""
        vocabulary = Vocabulary(np.ones(BUCKETS, np.float32), np.zeros((BUCKETS, TOPICS), np.float32))
        return cls(vocabulary, np.zeros(FEATURES), np.eye(FEATURES)[0])

    @classmethod
    def fit(cls, words: Words, input_tokens: Floats, rng: np.random.Generator) -> "Projection":
        """Latent semantic analysis: TF-IDF, then a truncated SVD."""
        if len(words) < MIN_PROMPTS:
            return cls.blank()
        # scikit-learn takes a second to import, and only the process that trains needs it.
        from sklearn.feature_extraction.text import TfidfTransformer
        from sklearn.utils.extmath import randomized_svd

        tfidf = TfidfTransformer()
        weighted = tfidf.fit_transform(words.matrix())
        _, _, axes = randomized_svd(weighted, TOPICS, n_iter=2, random_state=int(rng.integers(2**31)))
        # Half precision is what a snapshot stores.
        basis = np.ascontiguousarray(axes.T.astype(np.float16), np.float32)
        columns = np.column_stack([np.log1p(input_tokens), weighted @ basis])
        spread = np.maximum(columns.std(axis=0), [MIN_LENGTH_SPREAD] + [0.02] * TOPICS)
        vocabulary = Vocabulary(tfidf.idf_.astype(np.float32), basis)
        return cls(vocabulary, np.append(0, columns.mean(axis=0)), np.append(1, 1 / spread))

    def features(self, words: Words, input_tokens: Floats) -> Floats:
        raw = np.ones((len(words), FEATURES))
        raw[:, 1] = np.log1p(input_tokens)
        raw[:, 2:] = words.topics(self.vocabulary)
        raw -= self.centre
        raw *= self.scale
        return np.minimum(np.maximum(raw, -MAX_SCORE, out=raw), MAX_SCORE, out=raw)
