import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from almen_runtime.errors import InputError, WorkError
from almen_runtime.files.checksums import bytes_in
from almen_runtime.prediction.onnx_backend import graph_outputs, session_of
from ensemble.backends.graphs import convert_checkpoints
from ensemble.display.onnx_check import int8_fault
from ensemble.export import export, main
from ensemble.predict import Predictor, predict
from ensemble.prediction import export_check as check
from ensemble.record import Changes
from tests.ensemble.pools import REVIEWS, quick_fit
from tests.searches import ROOT
from tests.tiny_models import FAMILIES, tiny_backbone
from tests.tune_almen.training.samples import random_rows, with_no_zero_weights
from tune_almen.store.members import Member, MemberInfo
from tune_almen.training.loading import load_saved
from tune_almen.training.scoring import saved_scorer

STOCK_PADDINGS = {"roformer": "right", "xlnet": "none"}


@pytest.fixture(scope="module")
def shipped(_originals, tmp_path_factory):
    return export(_originals["classification"] / "run", tmp_path_factory.mktemp("shipped") / "é onnx", format="onnx")


def test_in_a_fresh_environment_it_answers_as_the_run_does(shipped, moved, tmp_path):
    """One member cleans its texts, so this is the largest set of requirements."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python, bare = tmp_path / "env/bin/python", {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}

    def script(*words):
        return subprocess.run(
            [python, shipped.folder / "predict.py", *words], cwd=moved, env=bare, capture_output=True, text=True
        )

    assert "pip install -r" in script("test.csv", "--out", "out.csv").stderr
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*install, "-r", shipped.folder / "requirements.txt"], check=True, env=bare)
    assert bytes_in(tmp_path / "env/lib") < 300e6
    assert subprocess.run([python, "-c", "import tune_almen"], cwd=moved, env=bare, capture_output=True).returncode

    rows = pd.read_csv(moved / "test.csv", dtype=str).assign(note="café", text=lambda rows: rows["text"] + " 😀 mice")
    rows.to_csv(moved / "excel.csv", sep=";", encoding="utf-16", index=False)
    done = script("excel.csv", "--out", "out.csv", "--top-k", "1")
    assert done.returncode == 0, done.stderr
    predict(moved / "run", rows, out=moved / "expected.csv", top_k=1)
    pd.testing.assert_frame_equal(pd.read_csv(moved / "out.csv"), pd.read_csv(moved / "expected.csv"), atol=1e-4)
    for words, message in [
        (["none.csv", "--out", "a.csv"], "no file none.csv"),
        (["test.csv", "--out", "a.parquet"], "pip install pyarrow"),
    ]:
        done = script(*words)
        assert done.returncode == 2 and message in done.stderr


def test_its_code_is_that_of_the_package(shipped):
    assert (shipped.folder / "predict.py").read_bytes() == (ROOT / "ensemble/shipping/predict_script.py").read_bytes()
    copied, ours = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}
        for folder in (shipped.folder / "runtime", ROOT / "almen_runtime")
    )
    assert copied == ours and len(ours) > 1


def test_a_graph_is_one_file_and_tells_nothing_of_the_machine_that_made_it(shipped):
    folder = shipped.folder / "onnx-members/bert/model"
    assert sorted(path.name for path in folder.iterdir()) == ["model.onnx", "tokenizer.json"]
    graph = (folder / "model.onnx").read_bytes()
    for trace in (str(ROOT), sys.prefix, str(shipped.folder.parent), 'File "', "pkg.torch"):
        assert trace.encode() not in graph


def test_the_card_records_the_check(shipped):
    card, found = (shipped.folder / "README.md").read_text(), shipped.onnx.check
    assert (found.rows, found.agreement, found.score) == (60, 1, shipped.result.dev)
    assert "agrees with the ensemble on 100.00% of 60 dev rows" in card and "rows a second" in card


def test_each_limit_of_int8(shipped):
    def fault(source="dev", score=0.9, **found):
        changes = Changes(**{"rows": 1000, "answers": 10, "mean_shift": 0.01, "high_shift": 0.05} | found)
        compared = shipped.onnx.check.model_copy(update={"score": score, "torch_score": 0.9, "agreement": 0.9})
        return int8_fault(shipped, {source: changes}, compared, 0.01)

    assert fault() is fault("hard", answers=20) is fault(rows=20, answers=1) is fault(score=0.895) is None
    assert "11 of 1,000 dev rows" in fault(answers=11) and "21 of 1,000 hard rows" in fault("hard", answers=21)
    assert "0.011 on average" in fault(mean_shift=0.011) and "0.051 in 1%" in fault(high_shift=0.051)
    assert "F1 from 90.0 to 89.4" in fault(score=0.894)


def test_graphs_that_disagree_are_not_shipped(moved, monkeypatch):
    class Contrary(check.StandalonePredictor):
        def answers(self, rows):
            return replace(found := super().answers(rows), predictions=1 - found.predictions)

    quick_fit(moved / "run", method="best")
    monkeypatch.setattr(check, "StandalonePredictor", Contrary)
    with pytest.raises(WorkError, match="agree with the ensemble on only 0"):
        export(moved / "run", moved / "onnx", format="onnx")
    assert sorted(path.name for path in moved.iterdir()) == ["run", "test.csv"]


def test_int8_takes_more_precision_until_it_changes_little_enough(moved):
    quick_fit(moved / "run", method="best")
    loose = export(moved / "run", moved / "loose", format="onnx", int8=True, max_change=1).onnx
    assert (loose.precision, loose.refused, loose.changes["hard"].rows) == ("int8", [], 507)
    limit = 0.99 * loose.changes["hard"].mean_shift
    tight = export(moved / "run", moved / "tight", format="onnx", int8=True, max_change=limit).onnx
    assert tight.precision != "int8" and all(each.mean_shift < limit for each in tight.changes.values())

    torch_export = export(moved / "run", moved / "torch")
    unlabelled = export(torch_export, moved / "strict", format="onnx", int8=True, max_change=1e-6)
    assert (unlabelled.onnx.precision, len(unlabelled.onnx.refused)) == ("float32", 2)
    assert "int8 in blocks was not used" in (unlabelled.folder / "README.md").read_text()
    pd.testing.assert_frame_equal(
        *(predict(each, moved / "test.csv") for each in (unlabelled, moved / "run")), atol=1e-4
    )


def test_threads_share_a_predictor_of_either_format(shipped, moved):
    texts = pd.read_csv(moved / "test.csv")["text"].tolist()
    for predictor in (Predictor.load(shipped), Predictor.load(moved / "run")):
        with ThreadPoolExecutor(8) as pool:
            parts = pd.concat(pool.map(predictor.predict, ([text] for text in texts)), ignore_index=True)
        pd.testing.assert_frame_equal(parts.drop(columns="id"), predictor.predict(texts).drop(columns="id"), atol=1e-5)


@pytest.mark.parametrize("family", [*FAMILIES, "distilbert", "mpnet", *STOCK_PADDINGS])
def test_each_family_gives_its_logits_and_in_int8_none_depends_on_its_neighbours(family, tmp_path, monkeypatch):
    layers = 1 if family in STOCK_PADDINGS else 2  # Each takes seconds to export. A packed graph's last is special.
    folder = tiny_backbone(tmp_path / "model", family, num_labels=2, num_hidden_layers=layers)
    member = Member(tmp_path, MemberInfo("m", family, 1, "t", {"max_length": 100}, 1, 0, 0, REVIEWS, {}))
    rows = random_rows([1, 3, 9, 9, 40, 100], pairs=True)
    outputs = {}
    (tmp_path / "other").mkdir()
    convert_checkpoints(member, tmp_path / "other", "float32")
    # What follows has other weights, and must keep none of those that the graph was traced with.
    monkeypatch.setattr(torch.onnx, "export", None)
    with_no_zero_weights(load_saved(folder)).save_pretrained(tmp_path / "changed")
    (tmp_path / "changed/model.safetensors").replace(folder / "model.safetensors")
    for precision in ("float32", "int8", "int8 in blocks"):
        (out := tmp_path / precision).mkdir()
        record, session = convert_checkpoints(member, out, precision), session_of(out / "model.onnx")
        own = rows if record["tokenizer"]["has_types"] else replace(rows, type_ids=None)
        outputs[precision] = graph_outputs(session, own, record["padding"], record["pad_id"])
        np.testing.assert_allclose(outputs[precision], graph_outputs(session, own, "alone", 0), atol=2e-3)
    exact = outputs.pop("float32")
    np.testing.assert_allclose(exact, saved_scorer(folder).outputs(own), atol=1e-4)
    assert all(1e-5 < np.abs(each - exact).max() < 0.08 for each in outputs.values())
    assert record["padding"] == STOCK_PADDINGS.get(family, "packed")


def test_a_torch_export_is_converted_and_checked_on_rows_that_are_given(moved, capsys):
    quick_fit(moved / "run", method="best")
    words = [str(export(moved / "run", moved / "torch").folder), "--format", "onnx", "--out"]
    assert main([*words, str(moved / "unchecked")]) == 0
    assert "no dev rows" in capsys.readouterr().err and "not checked" in (moved / "unchecked/README.md").read_text()
    predict(moved / "run", moved / "test.csv").rename(columns={"prediction": "label"}).to_csv(moved / "known.csv")
    assert main([*words, str(moved / "checked"), "--check", str(moved / "known.csv")]) == 0
    assert "100.00% of 60 other labelled rows" in capsys.readouterr().out


def test_what_cannot_be_done_is_refused(shipped, moved):
    for options, message in [({"int8": True}, "Add --format onnx"), ({"format": "tf"}, "no format 'tf'")]:
        with pytest.raises(InputError, match=message):
            export(moved / "run", moved / "new", **options)
    with pytest.raises(InputError, match="is an ONNX export already"):
        export(shipped, moved / "new")
    with pytest.raises(InputError, match="runs on the CPU"):
        Predictor.load(shipped, device="cuda")
    with pytest.raises(InputError, match="is an export"):
        quick_fit(moved / "run", out=shipped.folder)


@pytest.mark.parametrize("name", ["model/model.onnx", "model/tokenizer.json", "member.json"])
def test_damage_is_named(shipped, tmp_path, name):
    path = shutil.copytree(shipped.folder, tmp_path / "copy") / "onnx-members/bert" / name
    path.write_bytes(path.read_bytes().replace(b"64", b"32", 1) if name == "member.json" else path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Predictor.load(tmp_path / "copy")
    path.unlink()
    with pytest.raises(InputError, match=f"{name} is missing"):
        Predictor.load(tmp_path / "copy")
