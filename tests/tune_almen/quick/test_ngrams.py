import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.prediction.models import NgramModel
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.ngrams import Vocabulary
from tune_almen.ngram_vectors import ngram_vectors
from tune_almen.quick.ngrams import WHOLE_TEXT


def plain_counts(text):
    words = re.findall(r"\w+|\S", text.lower())
    spaced = f" {' '.join(words)} "
    letters = [spaced[at : at + size] for size in range(2, 6) for at in range(len(spaced) - size + 1)]
    return Counter([*((word,) for word in words), *pairwise(words)]), Counter(letters)


@given(st.lists(st.text("abcAé ,", max_size=12), min_size=1, max_size=6))
def test_the_vectors_have_the_products_of_tf_idf_counted_plainly(texts):
    texts = texts * 2  # Every n-gram stands in two texts.
    expected = np.zeros((len(texts), len(texts)))
    for counts in zip(*map(plain_counts, texts), strict=True):
        grams = sorted(set().union(*counts))
        table = np.array([[row[gram] for gram in grams] for row in counts], float).reshape(len(texts), -1)
        idf = 1 + np.log((1 + len(texts)) / (1 + (table > 0).sum(axis=0)))
        table = (table > 0) * (1 + np.log(np.maximum(table, 1))) * idf
        table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
        expected += table @ table.T
    vectors = ngram_vectors(Vocabulary.of(texts, 10**6), [(text,) for text in texts])
    assert (vectors @ vectors.T).toarray() == pytest.approx(expected, abs=1e-5)


def test_the_hashes_stay_those_that_stored_models_have():
    assert Vocabulary.of(["é", "é"], 100).hashes.tolist() == [158661687811, 424390622477, 559090849237, 590796011000]


def test_chinese_needs_no_spaces():
    vectors = ngram_vectors(
        Vocabulary.of(["这部电影很好", "电影很好看", "天气太冷", "天气"], 100), [("电影",), ("电影很好",), ("天气",)]
    )
    products = (vectors @ vectors.T).toarray()
    assert products[0, 1] > 0.5 and products[0, 2] == 0


def test_a_pair_is_split_into_what_each_text_has_alone_and_what_they_share():
    vocabulary = Vocabulary.of(["cat", "dog"] * 2, 100)
    same, other = ngram_vectors(vocabulary, [("cat", "cat"), ("cat", "dog")]).toarray().reshape(2, 3, -1).any(axis=2)
    assert (same.tolist(), other.tolist()) == ([False, False, True], [True, True, False])


def test_chunks_change_nothing_also_for_pairs(monkeypatch):
    texts = [" ".join(map(str, np.random.default_rng(size).integers(30, size=size))) for size in (3, 90, 1, 40, 7, 60)]
    pairs = list(pairwise(texts))
    at_once = ngram_vectors(Vocabulary.of(texts, 10**6), pairs)
    monkeypatch.setattr("almen_runtime.text.ngrams._CHARACTERS_AT_ONCE", 5)
    assert at_once.nnz and (ngram_vectors(Vocabulary.of(texts, 10**6), pairs) != at_once).nnz == 0


def test_a_model_reads_as_far_as_it_was_fitted_to():
    vocabulary, task = (
        Vocabulary.of(["late"] * 9, 100, letters=False),
        TaskInfo("custom", "classification", ("0", "1"), "accuracy", text_columns=("a",)),
    )
    arrays = vars(vocabulary) | {"weight": np.ones((1, 2)), "bias": np.zeros(2)}
    rows = Split(["0", "1"], [("- " * 990 + "late",), ("- " * 400_000 + "late",)], None, None)
    assert NgramModel(task, {}, arrays).logits(rows, None)[:, 0].tolist() == [1, 0]
    assert NgramModel(task, WHOLE_TEXT, arrays).logits(rows, None)[:, 0].tolist() == [1, 1]


def test_the_commonest_are_kept():
    vocabulary = Vocabulary.of(["a", "a", "a", "b", "b"], 4)
    assert np.diff(ngram_vectors(vocabulary, [("a",), ("b",)]).indptr).tolist() == [4, 0]


def test_a_group_counts_once_and_no_rare_n_gram_is_kept_for_want_of_others():
    texts = ["cat"] * 6 + ["dog"] * 3
    vocabulary = Vocabulary.of(texts, 100, np.array([7, 7, 7, 9, 9, 9, 1, 2, 3]), least=3)
    assert vocabulary.hashes.tolist() == Vocabulary.of(["dog"] * 2, 100).hashes.tolist()
    assert ngram_vectors(Vocabulary.of(texts, 100, least=7), [("cat",), ("dog",)]).nnz == 0
