import subprocess
import sys

import pytest

from tests.searches import ROOT


@pytest.mark.parametrize(("words", "status"), [(["--help"], 0), (["--nonsense"], 2), (["--epochs", "0"], 2)])
def test_help_and_bad_flags_import_neither_torch_nor_ray(words, status):
    command = [sys.executable, "-X", "importtime", "-m", "tune_almen.search", *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "search_spaces.schema" in imported
    assert not imported & {"torch", "ray", "transformers"}


def test_bad_data_is_refused_before_torch_is_imported(tmp_path):
    (tmp_path / "rows.csv").write_text("text,label\ngood,1\nbad,\nfine,0\n")
    words = ["--train", tmp_path / "rows.csv", "--out", tmp_path / "run"]
    command = [sys.executable, "-X", "importtime", "-m", "tune_almen.search", *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 2
    assert "rows.csv, line 3" in done.stderr
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
