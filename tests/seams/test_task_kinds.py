"""The contract of a kind of task. A new kind adds its rows to `ROWS`."""

import random
import re

import numpy as np
import pandas as pd
import pytest
from transformers import AutoConfig

from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import Predictor
from reports.page import report
from search_spaces.errors import InputError
from tests.seams import rating_kind
from tests.searches import ROOT
from tune_almen.kinds import KINDS, kind_of, metric_of

WORDS = {"good": 1.5, "fine": 0.5, "bad": -0.5}


def phrase(draw, word):
    return " ".join([*draw.choices(["the", "film", "was", "very", "book", "too", "day"], k=3), word, word])


def choice_row(draw, word):
    words = draw.sample(list(WORDS), 3)
    return {f"option_{key}": phrase(draw, each) for key, each in zip("abc", words, strict=True)} | {
        "label": "ABC"[words.index("good")]
    }


ROWS = {
    "classification": lambda draw, word: {"text": phrase(draw, word), "label": word},
    "choice": choice_row,
    "rating": lambda draw, word: {"text": phrase(draw, word), "label": WORDS[word] + draw.gauss(0, 0.05)},
}


def write(path, kind, count):
    draw = random.Random(count)
    rows = pd.DataFrame(ROWS[kind](draw, draw.choice(list(WORDS))) for _ in range(count))
    rows.to_csv(path, index=False)
    return rows


@pytest.mark.parametrize("kind", [*KINDS, "rating"])
def test_from_a_file_to_predictions(kind, inline, tmp_path, monkeypatch):
    rating_kind.register(monkeypatch)
    _, test = write(tmp_path / "train.csv", kind, 300), write(tmp_path / "test.csv", kind, 40)
    options = {"train": tmp_path / "train.csv", "dev": None, "test": tmp_path / "test.csv", "max_train": 200}
    options |= {"learning_rates": [5e-3], "epochs": 6, "seeds": [1, 2]}
    run = inline(**options)
    task, metric = run.task, metric_of(run.task)
    assert task.kind == kind
    for member in run.members():
        config, head = AutoConfig.from_pretrained(member.model_folder), kind_of(task).head(task)
        assert (config.num_labels, config.problem_type) == (head.outputs, head.problem_type)
    inline(**options)
    assert inline.jobs == []

    fitted = fit(run, folds=2, repeats=1)
    labels = run.split("test").labels
    baseline = metric.score(kind_of(task).baseline(task, labels, len(labels)), labels)
    assert all(metric.sign * (each.test - baseline) > 0.3 for each in fitted.methods.values())
    assert {"mean", "best"} <= fitted.methods.keys()

    predicted = Predictor.load(export(fitted, tmp_path / "export")).predict(test.drop(columns="label"))
    stored = pd.read_csv(fitted.folder / "test_predictions.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(predicted[stored.columns], stored, atol=1e-4)
    pairs = zip(predicted["prediction"], test["label"], strict=True)
    assert np.mean([answer == pytest.approx(label, abs=0.4) for answer, label in pairs]) > 0.9
    assert re.search("Its answers on test.*<h3>", report(fitted).read_text(encoding="utf-8"), re.DOTALL)


def test_a_method_or_a_loss_of_another_kind_is_refused(inline, tmp_path, monkeypatch):
    rating_kind.register(monkeypatch)
    with pytest.raises(InputError, match=r"no loss 'squared'.*cross-entropy"):
        inline(loss=["squared"])
    write(tmp_path / "train.csv", "rating", 60)
    run = inline(train=tmp_path / "train.csv", dev=None, test=None, learning_rates=[5e-3], epochs=1)
    with pytest.raises(InputError, match="only the methods mean, stack, best"):
        fit(run, method="vote")


def test_only_the_definitions_ask_for_a_kind_or_a_number_of_outputs():
    asking = re.compile(r"\.kind (==|!=|in|not in) \(?\"(classification|choice)|\boutputs (==|!=|>) 1")
    sources = [path for package in ("tune_almen", "ensemble", "reports") for path in (ROOT / package).rglob("*.py")]
    assert len(sources) > 100
    assert [path for path in sources if "kinds" not in path.parts and asking.search(path.read_text())] == []
