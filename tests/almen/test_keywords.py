"""A wrong keyword is refused by mypy, and at run time."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import almen
from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import FitOptions, fit
from ensemble.fitting import pipeline
from ensemble.predict import Predictor, predict, predict_to_file
from ensemble.serve import LimitOptions, app, serve
from ensemble.serving.limits import Limits
from ensemble.suggest import suggest
from reports.page import report
from tests.searches import ROOT
from tune_almen.search import plan, search


def test_mypy_accepts_a_right_program_and_rejects_each_wrong_call(tmp_path):
    # Without the installed libraries, it takes seconds.
    quick = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    program = shutil.copy(Path(__file__).with_name("typed_program.py"), tmp_path)
    command = [sys.executable, "-m", "mypy", "--config-file=", "--warn-unused-ignores", *quick, program]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("functions", "wrong", "right"),
    [
        ([almen.train, search, plan, distil], "time_budgt", "time_budget"),
        ([almen.load, Predictor.load], "devise", "device"),
        ([almen.Model.predict, predict, predict_to_file], "topk", "top_k"),
        ([Predictor.predict, Predictor.records, Predictor.write], "no_header", "header"),
        ([almen.Model.evaluate, evaluate], "lable", "label"),
        ([almen.Model.suggest, suggest], "row", "rows"),
        ([almen.Model.export, export], "formt", "format"),
        ([fit], "max_member", "max_members"),
        ([serve, app], "max_row", "max_rows"),
        ([report], "output", "out"),
    ],
)
def test_a_wrong_keyword_is_refused_before_any_work(functions, wrong, right):
    for function in functions:
        with pytest.raises(almen.InputError, match=f"There is no option '{wrong}'. Did you mean '{right}'"):
            function(**{wrong: 1})


def test_the_typed_keywords_are_those_that_the_work_takes():
    assert inspect.signature(pipeline.fit).parameters.keys() == {"runs", "out", "notify", *FitOptions.__annotations__}
    assert inspect.signature(Limits).parameters.keys() == LimitOptions.__annotations__.keys()
