"""One rule, from `train` to every way to predict. The searches are real, with quick members on a tiny encoder."""

import random
import runpy
import shutil

import pandas as pd
import pytest
from fastapi.testclient import TestClient

import almen
from almen.train_command import main
from ensemble import evaluate
from ensemble.fit import fit
from ensemble.serve import app
from tests.seams.kind_rows import FILLER, NAMES, WORDS, write
from tests.searches import ROOT, thorough

OTHER_WORDS = ["rain", "music", "old", "car", "sun", "love", "hate", "eat"]
QUICK = {"folds": 2, "repeats": 1, "skip": ["de"], "notify": print}


def space(base):
    return {"probes": [{"name": str(base["backbones"][0])}], "search": {"quick_members": True}}


def texts(words, count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(words, k=draw.randint(4, 9))) for _ in range(count)]


def topics(count, seed):
    """A row with two of the words could be of either class."""
    draw, rows = random.Random(seed), []
    for text in texts(FILLER, count, seed):
        words = draw.sample(list(WORDS), 2 if draw.random() < 0.3 else 1)
        rows.append({"text": " ".join([text, *sorted(words)]), "label": words[0]})
    return pd.DataFrame(rows)


def assert_abstain_alike(found, expected):
    assert found["abstained"].tolist() == expected["abstained"].tolist() == found["prediction"].isna().tolist()
    assert found["novelty"].tolist() == pytest.approx(expected["novelty"].tolist(), abs=0.01)


def test_every_way_to_predict_abstains_alike(base, inline, tmp_path, capsys):
    test, far, said = topics(200, 2), texts(OTHER_WORDS, 40), []
    options = {"dev": topics(300, 1), "test": test, "out": tmp_path / "run", "notify": said.append}
    model = almen.train(topics(300, 0), space=space(base), min_precision=0.9, **options)
    assert model.ensemble.abstention.test.precision >= 0.9
    promise = fit(model, method="mean", min_precision=0.9, out_of_scope=far[:20], **QUICK).abstention
    assert promise.allowances["examples"].answered == 0
    model, rows = almen.load(model, notify=said.append), [*test["text"], *far]
    assert model.ensemble.novelty.member.endswith("-probe")

    said.clear()
    assert_abstain_alike(model.predict(test), pd.read_csv(model.ensemble.folder / "test_predictions.csv"))
    assert not said
    expected = model.predict(rows)
    assert "have drifted from train" in said[0]
    assert expected["abstained"][200:].all()
    assert 0.05 < expected["abstained"][:200].mean() < 0.4
    assert model.predict(rows, abstain_below=0)["prediction"].notna().all()

    assert_abstain_alike(model.export(tmp_path / "torch").predict(rows), expected)
    exported = model.export(tmp_path / "onnx", format="onnx")
    script = runpy.run_path(str(exported.folder / "predict.py"))["load"]()
    assert_abstain_alike(pd.DataFrame(script.predict(rows)), expected)
    reply = TestClient(app(exported)).post("/predict", json={"rows": rows}).json()
    assert_abstain_alike(pd.DataFrame(reply["predictions"]), expected)
    assert "have drifted from train" in reply["warnings"][0]
    assert "a precision of at least 90%" in (exported.folder / "README.md").read_text()
    assert not [*tmp_path.glob("torch/**/vectors.npz"), *tmp_path.glob("onnx/**/vectors.npz")]

    assert model.evaluate(test).drift.has_drifted is False
    mixed = pd.concat([test, pd.DataFrame({"text": far, "label": "other"})])
    found, is_answered = exported.evaluate(mixed), ~expected["abstained"].to_numpy()
    assert (found.drift.has_drifted, found.answered.share) == (True, is_answered.mean())
    assert found.answered.precision == (expected["prediction"].to_numpy() == mixed["label"])[is_answered].mean()
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    assert evaluate.main([str(exported.folder), str(tmp_path / "mixed.csv"), "--out", str(tmp_path / "s.csv")]) == 0
    assert f"Under its rule it answers {is_answered.mean():.1%} of 240 rows" in capsys.readouterr().out

    (exported.folder / "landmarks.npy").write_bytes(b"damaged")
    with pytest.raises(almen.InputError, match=r"landmarks\.npy is damaged"):
        almen.load(exported).predict(rows)
    next(model.folder.glob("quick-members/*/vectors.npz")).write_bytes(b"PK\x03\x04")
    with pytest.raises(almen.InputError, match=r"vectors\.npz is damaged"):
        fit(model, method="mean", **QUICK)


@pytest.mark.parametrize("kind", [pytest.param("multi-label", marks=thorough), "tagging"])
def test_label_sets_and_entities_in_folds(kind, base, inline, tmp_path):
    write(tmp_path / "train.jsonl", kind, 250)
    test = write(tmp_path / "test.jsonl", kind, 40)
    options = {"test": tmp_path / "test.jsonl", "folds": 2, "out": tmp_path / "run", "notify": print}
    model = almen.train(tmp_path / "train.jsonl", space=space(base), **options)
    promise = fit(model, method="mean", min_precision=0.8, **QUICK).abstention
    model = almen.load(model)
    found = model.predict(
        [*test["text"], *(f"{text} {word}" for text, word in zip(texts(OTHER_WORDS, 4), NAMES, strict=True))]
    )
    assert_abstain_alike(found[:40], pd.read_csv(model.ensemble.folder / "test_predictions.csv"))
    assert found["abstained"][40:].all()
    assert promise.test.precision >= 0.8
    answered = model.export(tmp_path / "export").evaluate(tmp_path / "test.jsonl").answered
    assert answered.claims == sum(map(len, found["prediction"][:40].dropna())) > 20


@pytest.mark.parametrize("name", ["automatic", "reviews"])
def test_a_run_of_the_release_abstains_by_its_words(name, tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/release-6f92c68" / name, tmp_path / "run")
    with pytest.raises(almen.InputError, match="no measure of novelty"):
        almen.load(run).predict(["a text"], novelty=True)
    fitted = fit(run, min_precision=0.6, **QUICK)
    assert fitted.novelty.member is None
    found = almen.load(run).predict(["Zwei Boxkämpfer jagen Eva quer durch Sylt"])
    assert found["abstained"][0]
    assert found["novelty"][0] > fitted.novelty.far


def test_wrong_requests_are_refused(tmp_path, capsys):
    assert main(["rows.csv", "--min-precision", "95", "--out", str(tmp_path / "run")]) == 2
    assert "such as 0.95" in capsys.readouterr().err
    with pytest.raises(almen.InputError, match="has an interval, and no precision"):
        fit(ROOT / "tests/fixtures/release-6f92c68/regression", out=tmp_path / "fit", min_precision=0.9)
