import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from almen_runtime.errors import InputError
from almen_runtime.readout.long_sequences import Windowing
from almen_runtime.readout.tokenization import tokenize
from tests.almen_runtime.test_tokenization import CHOICE, PAIR, SINGLE, sequences, split_of


@pytest.fixture(scope="module", params=["sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/nli-MiniLM2-L6-H768"])
def tokenizer(request):
    return AutoTokenizer.from_pretrained(request.param)


def numbers(count):
    return " ".join(map(str, range(count)))


def windows_of(tokenizer, encoded):
    return [tokenizer.decode(ids, skip_special_tokens=True) for ids in sequences(encoded)]


@given(st.lists(st.integers(0, 99), min_size=1, max_size=3), st.integers(4, 40), st.sampled_from([SINGLE, PAIR]))
def test_enough_windows_read_all_of_a_text_and_none_is_too_long(tokenizer, counts, max_length, info):
    max_length += 4 * (info is PAIR)
    tokens = tokenize(
        split_of([(numbers(count), "why")[: len(info.text_columns)] for count in counts]), info, tokenizer
    )
    read = tokens.read(windowing := Windowing(max_length, 1000))
    assert read.lengths.max() <= max_length and read.answers_a_row.tolist() == [1] * len(counts)
    for row, whole in enumerate(sequences(tokens.full)):
        windows = sequences(read.take(np.array([row])))
        assert set().union(*windows) == set(whole) and (len(whole) > max_length or windows == [whole])
    assert tokens.share_read(windowing) == 1 and tokens.truncation(max_length, 1000).truncated == 0


def test_two_windows_are_the_start_and_the_end(tokenizer):
    tokens = tokenize(split_of([(numbers(40),)]), SINGLE, tokenizer)
    assert [each.split() for each in windows_of(tokenizer, tokens.read(Windowing(4, 2)))] == [["0", "1"], ["38", "39"]]
    assert (tokens.share_read(Windowing(4, 2)), tokens.share_read(Windowing(4))) == pytest.approx((0.1, 0.05))
    with pytest.raises(InputError, match="holds only special tokens"):
        tokens.read(Windowing(2, 2))


@pytest.mark.parametrize("side", [0, 1])
def test_each_window_of_a_pair_has_its_short_side(tokenizer, side):
    texts = ("red cat", numbers(60)) if side else (numbers(60), "red cat")
    windows = windows_of(tokenizer, tokenize(split_of([texts]), PAIR, tokenizer).read(Windowing(16, 3)))
    assert len(windows) == 3 and all("red cat" in each for each in windows) and "59" in windows[-1]


@pytest.mark.parametrize("template", ["", "{context} so {option}"])
def test_each_option_is_read_with_each_window_of_its_context(tokenizer, template):
    split = split_of([(numbers(60),), ("1",)], [("cat", "red dog"), ("a", "b", "c")])
    read = tokenize(split, CHOICE, tokenizer, template=template).read(Windowing(16, 2, "mean"))
    endings = [each[-3:] for each in windows_of(tokenizer, read)[:4]]
    assert endings == ["cat", "cat", "dog", "dog"]
    assert read.logits(np.arange(7.0)[:, None]).tolist() == [[0.5, 2.5, -np.inf], [4, 5, 6]]
