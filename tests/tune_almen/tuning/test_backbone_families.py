"""Whatever transformers loads as a classifier gives transformers' own logits, row by row, or the dry run refuses it."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from almen_runtime.errors import InputError
from ensemble.predict import Predictor
from tests.ensemble.pools import quick_fit
from tests.tiny_models import _VOCABULARY, FAMILIES, OTHER_FAMILIES, _tokenizer, tiny_backbone
from tune_almen.search import plan

TEXTS = [
    "good",
    "a bad film [SEP] and a long story",
    "the [PAD] dog is good [SEP]",
    "",
    "bad " * 9,
    "fine day",
    "bad dog",
]
ROWS = pd.DataFrame(
    {
        "text_a": [f"{text} {'again ' * (row % 3)}" for row, text in enumerate(TEXTS * 3)],
        "text_b": (TEXTS[::-1] * 3),
        "label": [row % 2 for row in range(21)],
    }
)


def check_contract(inline, backbone, rows=ROWS, max_length=16):
    """A search, whose stored member must give in plain transformers, one row at a time, what we stored and predict."""
    options = {"learning_rates": [1e-3], "max_lengths": [max_length], "epochs": 1, "evals_per_epoch": 1}
    run = inline(train=rows, dev=None, test=rows, backbones=[backbone], quick_members=True, **options)
    (member,) = run.members()
    tokenizer = AutoTokenizer.from_pretrained(member.model_folder)
    model = AutoModelForSequenceClassification.from_pretrained(member.model_folder).requires_grad_(False)
    cut = {"truncation": True, "max_length": max_length, "return_tensors": "pt"}
    texts = run.split("test").texts
    plain = torch.cat([model(**tokenizer(*([text] for text in row), **cut)).logits for row in texts]).numpy()
    assert plain.shape == (len(rows), 2)
    for stored in map(member.logits, ("dev", "test")):
        expected = plain[list(map(int, stored.ids))]
        np.testing.assert_allclose(stored.values, expected, atol=2e-4 * np.ptp(plain, axis=0).max() + 1e-6)
    return run


@pytest.mark.parametrize("family", [*FAMILIES, *OTHER_FAMILIES])
def test_each_family_gives_the_logits_of_plain_transformers(inline, tmp_path, family):
    check_contract(inline, tiny_backbone(tmp_path / family, family, num_labels=3))


def test_pairs_on_a_roberta_that_has_the_tokenizer_of_bert(inline, tmp_path):
    _tokenizer(token_types=True).save_pretrained(backbone := tiny_backbone(tmp_path / "klue", "roberta"))
    check_contract(inline, backbone)


def test_a_decoder_whose_tokenizer_neither_pads_nor_adds_a_token(inline, tmp_path):
    backbone = tiny_backbone(tmp_path / "gpt2", "gpt2")
    for name, changes in {"tokenizer": {"post_processor": None}, "tokenizer_config": {"pad_token": None}}.items():
        path = backbone / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    run = check_contract(inline, backbone, ROWS[ROWS["text_b"] != ""][["text_b", "label"]])
    quick_fit(run)
    assert np.isfinite(Predictor.load(run).predict(["", "good"]).filter(like="probability")).all(axis=None)


def japanese(folder):
    (folder / "vocab.txt").write_text("\n".join([*_VOCABULARY][:-1]) + "\n[MASK]\n")
    return transformers.BertJapaneseTokenizer(str(folder / "vocab.txt"), word_tokenizer_type="basic")


def vietnamese(folder):
    (folder / "vocab.txt").write_text(
        "".join(f"{letter}{end} 1\n" for letter in "abdefgilmnorsty" for end in ("", "@@"))
    )
    (folder / "bpe.codes").write_text("g o 1\n")
    return transformers.PhobertTokenizer(str(folder / "vocab.txt"), str(folder / "bpe.codes"))


@pytest.mark.parametrize("max_length", [15, 16])
@pytest.mark.parametrize(("family", "written"), [("bert", japanese), ("roberta", vietnamese)])
def test_a_tokenizer_that_is_written_in_python(inline, tmp_path, family, written, max_length):
    backbone = tiny_backbone(tmp_path / "model", family)
    (backbone / "tokenizer.json").unlink()
    written(backbone).save_pretrained(backbone)
    assert not AutoTokenizer.from_pretrained(backbone).is_fast
    run = check_contract(inline, backbone, ROWS[ROWS["text_b"] != ""], max_length)
    quick_fit(run)
    assert len(Predictor.load(run).predict(ROWS)) == len(ROWS)


def test_a_model_that_cannot_run_on_text_alone_is_refused_in_the_dry_run(base, tmp_path):
    backbone = tiny_backbone(tmp_path / "bart", "bart", eos_token_id=9)
    with pytest.raises(InputError, match=r"a bart model, cannot be trained on plain text: \w"):
        plan(**base | {"backbones": [backbone]}, out=tmp_path / "run")


@pytest.mark.parametrize(("text", "is_warned"), [("这个水壶用了几天就坏掉了", True), ("the café is good", False)])
def test_text_that_the_backbone_cannot_read_gets_a_warning(base, tmp_path, text, is_warned):
    rows, said = pd.DataFrame({"text": [f"{text} {row}" for row in range(20)], "label": [0, 1] * 10}), []
    plan(train=rows, backbones=base["backbones"], max_lengths=[32], out=tmp_path / "run", notify=said.append)
    assert any("cannot read" in line and "[UNK]" in line and "xlm-roberta" in line for line in said) == is_warned
