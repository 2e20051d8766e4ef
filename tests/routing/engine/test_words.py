from collections import Counter
from zlib import crc32

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from routing.engine.words import BUCKETS, KEPT_CHARS, Vocabulary, count_words, count_words_of, stack_words

ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=80)  # Lone surrogates too.
VOCABULARY = Vocabulary(np.linspace(1, 5, BUCKETS), np.random.default_rng(0).normal(size=(BUCKETS, 3)))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(ANY_TEXT, min_size=2, max_size=5))
def test_a_prompt_has_the_same_topics_alone_and_in_a_batch(texts):
    words = stack_words([count_words(text) for text in texts])
    alone = np.vstack([words[index : index + 1].topics(VOCABULARY) for index in range(len(texts))])
    np.testing.assert_allclose(alone, words.topics(VOCABULARY), atol=1e-4)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.lists(st.text("abé0", min_size=1, max_size=40), max_size=40), min_size=1, max_size=5))
def test_each_text_of_a_batch_has_the_stored_format(texts):
    def by_hand(words):
        counts = Counter(crc32(word.encode()) % 4096 for word in words)
        return b"".join((min(counts[at], 15) * 4096 + at).to_bytes(2, "little") for at in sorted(counts))

    assert count_words_of([" ".join(words) for words in texts]) == list(map(by_hand, texts))


def test_only_the_ends_of_a_long_prompt_count():
    start, end = "a " * KEPT_CHARS, " z" * KEPT_CHARS
    assert count_words(f"{start}middle{end}") == count_words(start + end)
    assert count_words(f"first {start}{end}") != count_words(start + end) != count_words(f"{start}{end} last")


def test_text_without_spaces_is_counted_by_character():
    assert count_words("你好世界") == count_words("世界 你好")


def test_indexing_picks_prompts():
    counts = [count_words(text) for text in ("one", "", "two words", "and three more")]
    picked = stack_words(counts)[np.array([3, 1, 0])]
    assert (picked.matrix() != stack_words([counts[3], counts[1], counts[0]]).matrix()).nnz == 0
