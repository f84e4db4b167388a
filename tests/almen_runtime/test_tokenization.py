import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from almen_runtime.errors import InputError
from almen_runtime.readout import tokenization
from almen_runtime.readout.templates import check_template
from almen_runtime.readout.tokenization import Truncation, tokenize
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text import cleaning

SINGLE = TaskInfo("custom", "classification", ("0", "1"), "accuracy", text_columns=("a",))
PAIR = replace(SINGLE, text_columns=("a", "b"))
CHOICE = replace(SINGLE, kind="choice", choice_columns=("x", "y"))
WORDS = ["the", "cat", "dog", "sat", "on", "a", "red", "unbelievably", "?"]
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=14).map(" ".join)


@pytest.fixture(scope="module")
def wordpiece():
    return AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


@pytest.fixture(scope="module", params=["cross-encoder/nli-MiniLM2-L6-H768", "albert/albert-base-v2"])
def tokenizer(request):
    return AutoTokenizer.from_pretrained(request.param)


def split_of(rows, choices=None):
    return Split([str(n) for n in range(len(rows))], rows, choices, np.zeros(len(rows), np.int64))


def sequences(encoded, values=None):
    values = encoded.token_ids if values is None else values
    return [values[start:stop].tolist() for start, stop in pairwise(encoded.sequence_starts)]


@given(
    st.lists(st.tuples(texts, texts), min_size=1, max_size=4),
    st.integers(6, 24),
    st.sampled_from([SINGLE, PAIR]),
    st.sampled_from(["right", "left"]),
)
@example([("a " * 12, "the " * 9), ("a " * 9, "the " * 12), ("a " * 9, "the " * 9)], 7, PAIR, "right")
@example([("a " * 12, "the " * 9), ("a " * 9, "the " * 12), ("a " * 9, "the " * 9)], 8, PAIR, "right")
def test_cutting_is_the_tokenizers_own_truncation(tokenizer, pairs, max_length, info, side):
    tokenizer.truncation_side = side
    rows = [pair[: len(info.text_columns)] for pair in pairs]
    cut = tokenize(split_of(rows), info, tokenizer).cut(max_length)
    own = tokenizer(*map(list, zip(*rows, strict=True)), truncation=True, max_length=max_length)
    assert sequences(cut) == own["input_ids"]
    assert (None if cut.type_ids is None else sequences(cut, cut.type_ids)) == own.get("token_type_ids")


@pytest.mark.parametrize(
    "template", ["", "{context} does not make sense because {option}", "{option} , given {context}"]
)
def test_a_long_context_is_cut_before_the_options(wordpiece, template):
    split = split_of([("the cat sat on a mat " * 30,)], [("red apple", "green pear", "red plum")])
    tokenized = tokenize(split, CHOICE, wordpiece, template=template)
    for tokens, option in zip(sequences(tokenized.cut(10)), split.choices[0], strict=True):
        assert option in wordpiece.decode(tokens)
        assert (len(tokens), tokens[0], tokens[-1]) == (10, wordpiece.cls_token_id, wordpiece.sep_token_id)
    assert tokenized.truncation(10) == Truncation(rows=1, truncated=1, indistinct=0)


@given(texts, st.lists(texts, min_size=2, max_size=4), st.integers(0, 12))
def test_options_stay_distinct_while_there_is_a_token_for_each(wordpiece, context, options, spare):
    tokenized = tokenize(split_of([(context,)], [tuple(options)]), CHOICE, wordpiece)
    max_length = 3 + len(options) + spare
    cut, whole = sequences(tokenized.cut(max_length)), sequences(tokenized.full)
    assert len(set(map(tuple, cut))) == len(set(map(tuple, whole)))
    for short, full in zip(cut, whole, strict=True):
        remaining = iter(full)
        assert len(short) == min(max_length, len(full))
        assert all(token in remaining for token in short)


def test_options_that_become_identical_are_counted(wordpiece):
    choices = [("a cat", "a dog", "the end"), ("same old text", "same old text"), ("x", "y")]
    tokenized = tokenize(split_of([()] * 3, choices), replace(CHOICE, text_columns=()), wordpiece)
    assert tokenized.full.row_starts.tolist() == [0, 3, 5, 7]
    assert tokenized.longest == 5
    assert [tokenized.truncation(length) for length in (3, 4, 5)] == [
        Truncation(3, 2, 1),
        Truncation(3, 1, 0),
        Truncation(3, 0, 0),
    ]


def test_without_a_template_context_and_option_are_the_tokenizers_pair(wordpiece):
    split, info = split_of([("Why?",)], [("Yes", "No way")]), replace(CHOICE, template="{context} so {option}")
    plain, own = tokenize(split, info, wordpiece, template="").full, wordpiece(["Why?"] * 2, ["Yes", "No way"])
    assert (sequences(plain), sequences(plain, plain.type_ids)) == (own["input_ids"], own["token_type_ids"])
    assert sequences(tokenize(split, info, wordpiece).full) == wordpiece(["Why? so Yes", "Why? so No way"])["input_ids"]


def test_cells_are_cleaned_once_and_their_braces_stay_text(wordpiece, monkeypatch):
    cleaned = []
    monkeypatch.setitem(cleaning.STEPS, "repeats", lambda text: cleaned.append(text) or text.rstrip("!"))
    split = split_of([("{text_pair} {0}!!", "}{")])
    for _ in range(2):
        whole = tokenize(split, PAIR, wordpiece, cleaning="repeats", template="{{{text}}}!! {text_pair}").full
    assert sequences(whole) == [wordpiece("{{text_pair} {0}}!! }{")["input_ids"]]
    assert len(cleaned) == 2


def test_chunks_and_pickling_change_nothing(wordpiece, monkeypatch):
    split = split_of([("the cat " * n,) for n in (0, 3, 200, 1)], [("a", "b c", "d")[: 2 + n % 2] for n in range(4)])
    at_once = tokenize(split, CHOICE, wordpiece)
    monkeypatch.setattr(tokenization, "CHUNK_CHARACTERS", 1)
    chunked = pickle.loads(pickle.dumps(tokenize(split, CHOICE, wordpiece)))
    assert chunked.longest == 405
    assert chunked.full.row_starts.tolist() == [0, 2, 5, 7, 10]
    assert all(sequences(chunked.cut(length)) == sequences(at_once.cut(length)) for length in (6, 300, 500))


@pytest.mark.parametrize(
    ("template", "info", "message"),
    [
        ("{option}", CHOICE, "lacks {context}"),
        ("{text} {option}", SINGLE, "unknown placeholder {option}"),
        ("{text}", PAIR, "lacks {text_pair}"),
        ("{text.__class__}", SINGLE, "unknown placeholder"),
        ("{text:>99}", SINGLE, "unknown placeholder"),
        ("{text", SINGLE, "unmatched brace"),
    ],
)
def test_a_faulty_template_is_refused(template, info, message):
    with pytest.raises(InputError, match=message):
        check_template(template, info)
