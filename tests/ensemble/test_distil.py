import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from almen_runtime.errors import InputError
from ensemble.distil import distil, main
from ensemble.distillation.rows import teachers_task
from ensemble.export import export
from ensemble.predict import Predictor
from tests.ensemble.pools import quick_fit
from tests.searches import flags, write_reviews
from tune_almen.store.run import Run
from tune_almen.training.losses import LOSSES

SMALL = {"learning_rates": [1e-2], "max_lengths": [32], "epochs": 2, "max_concurrent": 1, "cpus_per_trial": 1}


@pytest.fixture
def teacher(inline, tmp_path):
    """N-grams learn the task from 24 rows, which are too few for a tiny random encoder."""
    run = inline(train=write_reviews(tmp_path / "few.csv", 24), quick_members=True, learning_rates=[1e-3], epochs=1)
    quick_fit(run, max_members=1)
    pd.read_csv(write_reviews(tmp_path / "more.csv", 600, seed=9))[["text"]].to_csv(tmp_path / "more.csv", index=False)
    return run


def test_a_student_learns_from_unlabelled_text_and_the_same_command_goes_on(teacher, inline, base, tmp_path, capsys):
    seen = [*pd.read_csv(base["test"])["text"][:3], *pd.read_csv(base["dev"])["text"][:2].str.upper()]
    lines = pd.read_csv(tmp_path / "more.csv")["text"].tolist() + seen
    (tmp_path / "more.txt").write_text("\n".join(lines))
    words = [str(teacher.folder), *flags(student=base["backbones"], unlabelled=tmp_path / "more.txt", **SMALL)]
    words += flags(out=tmp_path / "student", head="fresh", learning_rates=3e-3)
    assert main(words) == 0
    out, err = capsys.readouterr()
    found = json.loads((tmp_path / "student" / "distillation.json").read_text())
    assert found["unlabelled_rows"] == len(set(lines) - set(seen)) and "already in train, dev or test" in err
    assert found["student"]["test"] >= 0.95 and found["student"]["cv"] > found["alone"]["cv"]
    assert all(name in out for name in ("teacher", "student alone", "MB", "rows a second", "of the gap"))
    assert Run.open(tmp_path / "student" / "alone").record["rows"]["train"] == 24
    assert Predictor.load(tmp_path / "student").predict(["very great good"])["prediction"][0] == "positive"

    inline.jobs.clear()
    assert main([*words, "--json"]) == 0
    out, err = capsys.readouterr()
    assert inline.jobs == [] and "The teacher answers" not in err
    assert json.loads(out)["student"]["test"] == found["student"]["test"]
    (tmp_path / "more.txt").write_text("\n".join(lines[:50]))
    assert main(words) == 2 and "another teacher or of other rows" in capsys.readouterr().err


def test_faults_show_before_the_teacher_answers(teacher, base, tmp_path):
    said = []
    options = {"student": base["backbones"][0], "out": tmp_path / "student", "notify": said.append, **SMALL}
    with pytest.raises(InputError, match="is an export"):
        distil(export(teacher, tmp_path / "export"), **options)
    with pytest.raises(InputError, match="holds other files"):
        distil(teacher, **options | {"out": tmp_path})
    with pytest.raises(InputError, match="no student's"):
        distil(teacher, **options | {"out": teacher})
    with pytest.raises(InputError, match="no option 'folds'"):
        distil(teacher, folds=2, **options)
    with pytest.raises(InputError, match="nowhere"):
        distil(teacher, **options | {"student": tmp_path / "nowhere"})
    moved = shutil.move(tmp_path / "few.csv", tmp_path / "moved.csv")
    with pytest.raises(InputError, match=r"cannot be read again.*--train"):
        distil(teacher, **options)
    with pytest.raises(InputError, match="no longer those"):
        distil(teacher, train=base["train"], **options)
    assert not any("teacher answers" in line for line in said) and not options["out"].exists()
    quick_fit(teacher, max_members=1, min_precision=0.6)
    assert distil(teacher, train=moved, alone=False, **options).alone is None
    assert "the teacher abstains" in said[-1] and f"fit {options['out']} --min-precision 0.6" in said[-1]
    (options["out"] / "teacher.npz").unlink()  # As after a kill.
    quick_fit(teacher, method="mean", metric="log-loss")
    with pytest.raises(InputError, match="other labels"):
        distil(teacher, train=moved, alone=False, **options)
    assert not (options["out"] / "teacher.npz").exists()


def test_the_teachers_files_are_found_from_another_folder_and_its_reading_is_kept(inline, base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "dev"):
        (tmp_path / split).mkdir()
        shutil.copy(base[split], tmp_path / split / "data.csv")
    setting = {"max_lengths": [12], "cleaning": ["lowercase"], "template": ["review {text}"], "epochs": 2}
    quick_fit(run := inline(train="train/data.csv", dev="dev/data.csv", learning_rates=[1e-2], **setting))
    monkeypatch.chdir(run.folder)
    options = {key: value for key, value in SMALL.items() if key != "max_lengths"}
    result = distil(run, student=base["backbones"][0], out=tmp_path / "student", alone=False, **options)
    own = Run.open(result).members()[0].info.setting
    assert (own["max_length"], own["cleaning"], own["template"]) == (12, "lowercase", "review {text}")


@pytest.mark.parametrize("folds", [1, 2])
def test_after_a_teacher_split_by_time_dev_is_the_latest_rows_and_nothing_is_refitted(folds, inline, base, tmp_path):
    rows = pd.read_csv(base["train"]).assign(created=pd.date_range("2024-01-01", periods=160))
    rows.to_csv(tmp_path / "dated.csv", index=False)
    run = inline(train=tmp_path / "dated.csv", dev=None, time="created", folds=folds, learning_rates=[1e-2], epochs=1)
    task = teachers_task(run, run.task, {}, lambda _: None)
    assert not task.must_refit and set(task.dev.ids) == set(rows["id"][len(task.train) :])


def test_a_student_reads_a_long_context_in_windows(inline, base, tmp_path):
    student = shutil.copytree(base["backbones"][0], tmp_path / "short")
    config = json.loads((student / "tokenizer_config.json").read_text())
    (student / "tokenizer_config.json").write_text(json.dumps(config | {"model_max_length": 16}))
    quick_fit(run := inline(learning_rates=[1e-2], epochs=1, max_lengths=[40]))
    options = {key: value for key, value in SMALL.items() if key != "max_lengths"}
    result = distil(run, student=student, out=tmp_path / "student", alone=False, **options)
    own = Run.open(result).all_members()[0].info.setting
    assert (own["max_length"], own["windows"]) == (16, 3)


def test_soft_labels_are_learnt_as_cross_entropy_even_beside_absent_options():
    logits = torch.tensor([[1.0, 2.0, -np.inf], [0.5, 0.0, 1.0]], requires_grad=True)
    soft = torch.tensor([[0.25, 0.75, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]])
    losses = LOSSES["cross-entropy"].of_rows(logits, soft)
    losses.sum().backward()
    assert losses[1] == LOSSES["cross-entropy"].of_rows(logits, torch.tensor([0, 2]))[1]
    torch.testing.assert_close(logits.grad, logits.detach().softmax(1) - soft[:, :3])
