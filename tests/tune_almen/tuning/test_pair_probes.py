"""Probes that read the two texts of a pair apart."""

import random
import string

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoModel, AutoTokenizer

from almen_runtime.readout.pairs import texts_apart
from almen_runtime.rows.split import Split
from ensemble.export import export
from ensemble.predict import predict
from tests.ensemble.pools import REVIEWS, quick_fit
from tests.tiny_models import tiny_backbone

WORDS = [*string.ascii_lowercase]


def pairs(count, seed):
    """The label says whether the two texts have the same words, which neither tells by itself."""
    draw, rows = random.Random(seed), []
    for row in range(count):
        first = draw.sample(WORDS, 4)
        second = draw.sample(first, 4) if row % 2 else draw.sample(WORDS, draw.randint(3, 5))
        rows.append((" ".join(first), " ".join(second), ["other", "same"][row % 2]))
    return pd.DataFrame(rows, columns=["premise", "hypothesis", "label"])


@pytest.fixture
def probed(inline, tmp_path):
    def probed(backbone, **options):
        files = {name: tmp_path / f"{name}.csv" for name in ("train", "dev", "test")}
        for seed, path in enumerate(files.values()):
            pairs(100 if seed else 200, seed).to_csv(path, index=False)
        return inline(**files | options, backbones=[backbone], quick_members=True, epochs=1, learning_rates=[1e-9])

    return probed


def test_each_text_has_half_of_the_length_and_what_the_other_leaves(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_backbone(tmp_path))
    texts = [("dog " * 30, "cat " * 30), ("dog", "cat " * 30), ("", "cat cat")]
    rows = texts_apart(Split(["a", "b", "c"], texts, None, None), REVIEWS, tokenizer, 12)
    assert (rows.lengths.tolist(), rows.row_starts.tolist()) == ([6, 6, 3, 9, 2, 4], [0, 2, 4, 6])
    assert tokenizer.decode(rows.take(np.array([1])).token_ids) == f"[CLS] dog [SEP] [CLS] {'cat ' * 7}[SEP]"


@pytest.mark.parametrize("options", [{}, {"dev": None, "folds": 2}], ids=["dev", "folds"])
def test_a_bare_encoder_compares_the_two_vectors(probed, tmp_path, options):
    run = probed(folder := tiny_backbone(tmp_path / "bare"), **options)
    (probe,), test = run.members("probe"), pairs(100, 2)
    assert probe.info.setting["pairs"] == "apart" and probe.info.dev_score > 0.85

    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    layers = {"both": [1, 2], "middle": [1], "last": [2]}[probe.info.setting["depth"]]

    @torch.no_grad()
    def vector(text):
        states = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        return np.hstack([states[layer][0].mean(0) for layer in layers])

    first, second = (np.array([vector(text) for text in test[column]]) for column in ("premise", "hypothesis"))
    linear = load_file(probe.linear_file)
    expected = np.hstack([first, second, abs(first - second), first * second]) @ linear["weight"] + linear["bias"]
    np.testing.assert_allclose(probe.logits("test").values, expected, atol=2e-3)


def test_a_classifier_reads_a_pair_as_one_sequence(probed, tmp_path):
    (probe,) = probed(tiny_backbone(tmp_path / "classifier", num_labels=3)).members("probe")
    assert "pairs" not in probe.info.setting


def test_the_run_and_both_exports_answer_as_the_search_did(probed, tmp_path):
    run = probed(tiny_backbone(tmp_path / "bare"))
    fitted, _ = quick_fit(run.folder, method="best")
    assert [each.name for each in fitted.needed] == ["bare-probe"]
    stored = pd.read_csv(run.folder / "ensemble" / "test_predictions.csv")
    live = predict(run.folder, tmp_path / "test.csv")
    np.testing.assert_allclose(live["probability_same"], stored["probability_same"], atol=1e-3)
    for kind in ("torch", "onnx"):
        shipped = export(run.folder, tmp_path / kind, format=kind)
        pd.testing.assert_frame_equal(predict(shipped, tmp_path / "test.csv"), live, atol=2e-3)
