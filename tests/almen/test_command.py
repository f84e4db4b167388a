"""`tune-almen`, as it is installed."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.searches import flags, thorough, write_splits
from tests.tiny_models import tiny_backbone

PROGRAM = Path(sys.executable).with_name("tune-almen")


def tune_almen(*words, status=0, **more):
    done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, timeout=300, **more)
    assert done.returncode == status, done.stderr
    return done


@thorough
def test_every_subcommand_in_a_folder_whose_files_have_our_names_and_on_rays_first_start(tmp_path):
    for name in ("ensemble.py", "reports/__init__.py", "search_spaces.py", "tune_almen.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("raise SystemExit('a file of the user was imported')")
    (tmp_path / "home").mkdir()
    here = {"cwd": tmp_path, "env": os.environ | {"HOME": str(tmp_path / "home")}}
    options = {"backbones": [tiny_backbone(tmp_path / "bert")], "learning_rates": [1e-2], **write_splits(tmp_path)}

    done = tune_almen("search", *flags(**options, out="run", json=True), **here)
    assert json.loads(done.stdout)["finished"]
    assert "authentication token" in (tmp_path / "run" / "search.log").read_text()
    assert "authentication token" not in done.stderr
    assert "tune-almen predict run" in tune_almen("fit", "run", **here).stderr
    tune_almen("export", "run", "--out", "shipped", **here)
    tune_almen("predict", "shipped", "test.csv", "--out", "labelled.csv", **here)
    assert len((tmp_path / "labelled.csv").read_text().splitlines()) == 41
    assert "run/report.html" in tune_almen("report", "run", **here).stdout


def test_help_names_the_command_as_it_was_typed():
    assert all(
        name in tune_almen("--help").stdout for name in ("train", "search", "fit", "predict", "export", "report")
    )
    assert tune_almen("report", "--help").stdout.startswith("usage: tune-almen report ")
    assert "invalid choice: 'trian'" in tune_almen("trian", status=2).stderr
    module = subprocess.run([sys.executable, "-m", "almen", "--help"], capture_output=True, text=True)
    assert module.stdout == tune_almen("--help").stdout
    assert "COMMAND" in tune_almen(status=2).stderr
