"""Hashed word counts: all that the engine keeps of a prompt."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from math import sqrt
from typing import Any
from zlib import crc32

import numpy as np
lazy from scipy.sparse import csr_array

from routing.engine.arrays import Floats, Index, Ints

BUCKET_BITS = 12
BUCKETS = 1 << BUCKET_BITS
MAX_COUNT = 15  # A count shares 16 bits with its bucket.
KEPT_CHARS = 1_000  # From each end.
# What is counted: in format 1 the whole conversation, and in 2 the question. Counts of two formats never mix.
WORD_FORMAT = 2
FEW_PROMPTS = 32  # For up to this many, as on the request path, a sparse matrix takes longer to build than it saves.

_CODE = np.dtype("<u2")
_DAMPED = np.log1p(np.arange(MAX_COUNT + 1, dtype=np.float32))
# Punctuation separates words, and a number counts by its length alone.
_FOLD = bytes.maketrans((string.punctuation + string.digits).encode(), b" " * len(string.punctuation) + b"0" * 10)
_UNSPACED_SCRIPT = re.compile("([\u0e00-\u0eff\u3000-\u9fff])")


def count_words(text: str) -> bytes:
    """Count a text's words by hash bucket, in two bytes a bucket.

    >>> count_words("Hello, world!") == count_words("world hello")
    True
    >>> len(count_words("to be or not to be"))
    8
    """
    return count_words_of([text])[0]


def count_words_of(texts: Sequence[str]) -> list[bytes]:
    """`count_words` of each of up to a million texts, in one pass."""
    hashes = [np.fromiter(map(crc32, words), np.uint32, len(words)) for words in map(_words_in, texts)]
    starts = np.arange(len(texts) + 1, dtype=np.uint32) << BUCKET_BITS
    in_texts = starts[:-1].repeat(list(map(len, hashes))) | np.concatenate(hashes) & (BUCKETS - 1)
    found, counts = np.unique(in_texts, return_counts=True)
    codes = (np.minimum(counts, MAX_COUNT) << BUCKET_BITS | found & (BUCKETS - 1)).astype(_CODE)
    return [codes[start:end].tobytes() for start, end in pairwise(found.searchsorted(starts).tolist())]


def _words_in(text: str) -> list[bytes]:
    if len(text) > 2 * KEPT_CHARS:
        text = f"{text[:KEPT_CHARS]} {text[-KEPT_CHARS:]}"
    if not text.isascii():
        text = " ".join(_UNSPACED_SCRIPT.split(text))
    return text.lower().encode(errors="replace").translate(_FOLD).split()


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """How word counts become a few topic scores: TF-IDF, then a linear map."""

    idf: Floats  # [BUCKETS]
    basis: Floats  # [BUCKETS, topics]


class Words:
    """The word counts of several prompts. Indexing picks prompts, as it picks an array's rows."""

    def __init__(self, codes: Ints, offsets: Ints) -> None:
        self._codes = codes
        self._offsets = offsets

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: Index) -> Words:
        starts, sizes = self._offsets[:-1][index], np.diff(self._offsets)[index]
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        shifts, places = np.repeat(starts - offsets[:-1], sizes), np.arange(offsets[-1])
        return Words(self._codes[shifts + places], offsets)

    def totals(self) -> Floats:
        """How many words each prompt has."""
        so_far: Floats = np.cumulative_sum(self._codes >> BUCKET_BITS, dtype=np.float64, include_initial=True)
        at_offsets: Floats = so_far[self._offsets]
        return at_offsets[1:] - at_offsets[:-1]

    def matrix(self) -> Any:
        """A sparse matrix of damped counts, a row a prompt."""
        parts = (_DAMPED[self._codes >> BUCKET_BITS], (self._codes & (BUCKETS - 1)).astype(np.int32), self._offsets)
        return csr_array(parts, shape=(len(self), BUCKETS))

    def topics(self, vocabulary: Vocabulary) -> Floats:
        """Each prompt's topic scores."""
        if 0 < len(self) <= FEW_PROMPTS:
            buckets = (self._codes & (BUCKETS - 1)).astype(np.intp)
            weights = _DAMPED.take(self._codes >> BUCKET_BITS) * vocabulary.idf.take(buckets)
            axes, spans = vocabulary.basis.take(buckets, axis=0), starmap(slice, pairwise(self._offsets.tolist()))
            return np.array([(own := weights[span]).dot(axes[span]) / sqrt(own.dot(own) + 1e-12) for span in spans])
        matrix = self.matrix()
        matrix.data *= vocabulary.idf[matrix.indices]
        scores = matrix @ vocabulary.basis
        matrix.data **= 2
        return np.asarray(scores / np.sqrt(matrix.sum(axis=1) + 1e-12)[:, None])


def stack_words(counts: Sequence[bytes]) -> Words:
    """Join what `count_words` gave for several prompts.

    >>> len(stack_words([count_words("one"), b"", count_words("two words")])[1:])
    2
    """
    offsets = [0]
    for blob in counts:
        offsets.append(offsets[-1] + len(blob) // _CODE.itemsize)
    return Words(np.frombuffer(b"".join(counts), _CODE), np.array(offsets))
