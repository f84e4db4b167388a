"""Models that answer for each word, and the windows in which they read a long text."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from almen_runtime.answers.decoding import best_valid_tags
from almen_runtime.readout.tokenization import tokenize
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from almen_runtime.text.words import tag_names
from tests.tiny_models import FAMILIES, _tokenizer
from tests.tune_almen.training.samples import gradients, random_rows, with_no_zero_weights
from tune_almen.kinds.entity_scores import entity_f1
from tune_almen.labels.tag_schemes import entities_in_tags
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.models import load_backbone
from tune_almen.training.packed.encoder import PackedForward
from tune_almen.training.scoring import Scorer
from tune_almen.training.stock import StockForward

CPU, TAGS = torch.device("cpu"), tag_names(["A", "B"])
TASK = TaskInfo("custom", "tagging", TAGS, "entity-f1", text_columns=("text",))
TOKENIZER = _tokenizer(token_types=True)


@pytest.mark.parametrize("family", FAMILIES[:-1])
def test_the_packed_pass_gives_each_tokens_logits_and_gradients(backbone, family):
    model = with_no_zero_weights(load_backbone(backbone(family), 5, 0, level="token"))
    tokens, sequences = DeviceTokens(random_rows([2, 9, 30]), CPU), np.arange(3)
    stock, packed = (forward(model)(tokens, sequences) for forward in (StockForward, PackedForward))
    assert stock.shape == (41, 5)
    torch.testing.assert_close(packed, stock, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradients(model, packed), gradients(model, stock), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["bert", "modernbert", "xlnet", "gpt2"])
def test_a_word_has_the_logits_of_its_first_token(backbone, family):
    model, tokenizer = (
        load_backbone(backbone(family), 5, 0, level="token"),
        AutoTokenizer.from_pretrained(backbone(family)),
    )
    texts = ["the xyz dog, too", "", "good", "a qq zz film in the park"]
    rows = tokenize(Split(list("abcd"), [(text,) for text in texts], None, None), TASK, tokenizer).full
    logits = Scorer(StockForward(model), 5, CPU, torch.float32, []).outputs(rows)
    expected = []
    for text in texts:
        inputs = tokenizer(text, return_tensors="pt")
        firsts = [inputs.word_ids().index(word) for word in sorted(set(inputs.word_ids()) - {None})]
        expected.append(model(**inputs).logits[0, firsts or [0]])
    np.testing.assert_allclose(logits, torch.cat(expected).detach(), atol=1e-5)


@given(
    st.lists(st.lists(st.sampled_from(["the", "dog", "xyzzy", ","]), max_size=40), min_size=1, max_size=4),
    st.integers(4, 30),
)
def test_windows_answer_for_every_word_once_at_its_own_token(rows, max_length):
    split = Split(list(map(str, range(len(rows)))), [(" ".join(words),) for words in rows], None, None)
    tokenized = tokenize(split, TASK, TOKENIZER)
    cut = tokenized.cut(max_length)
    first_tokens = [TOKENIZER.tokenize(word)[0] for words in rows for word in words or ["[CLS]"]]
    at_words = cut.outputs.picked(cut.token_ids, np.arange(len(cut.lengths)), cut.lengths, np.take)
    assert TOKENIZER.convert_ids_to_tokens(at_words.tolist()) == first_tokens
    assert cut.lengths.max() <= max_length and cut.outputs_a_row.tolist() == [max(1, len(words)) for words in rows]
    assert set(cut.token_ids[cut.sequence_starts[1:] - 1]) == {TOKENIZER.sep_token_id}
    assert tokenized.truncation(max_length).truncated == 0


def is_valid(tags):
    return all(tag < 3 or before in (tag, tag - 2) for before, tag in itertools.pairwise([0, *tags]))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 1000))
def test_decoding_finds_the_best_valid_sequence_of_each_row(lengths, seed):
    rows = [np.random.default_rng([seed, row]).normal(size=(length, 5)) for row, length in enumerate(lengths)]
    expected = []
    for row in rows:
        row[0, 3:] = -np.inf
        valid = filter(is_valid, itertools.product(range(5), repeat=len(row)))
        expected += max(valid, key=lambda tags, row=row: row[range(len(row)), tags].sum())
    assert best_valid_tags(np.concatenate(rows)).tolist() == expected


@given(st.lists(st.tuples(st.sampled_from(TAGS), st.sampled_from(TAGS)), min_size=1, max_size=30))
def test_entity_f1_counts_whole_entities(pairs):
    given_, true = (set(entities_in_tags(tags)) for tags in zip(*pairs, strict=True))
    indexes = np.zeros((2, len(pairs)), int)
    for own, entities in zip(indexes, (given_, true), strict=True):
        for start, stop, label, _ in entities:
            own[start], own[start + 1 : stop] = TAGS.index(f"B-{label}"), TAGS.index(f"I-{label}")
    assert entity_f1(*indexes, 2) == pytest.approx(2 * len(given_ & true) / max(1, len(given_) + len(true)))
