"""The promises of released commits. These tests use public names alone, and no change to the product edits them."""

import json
import runpy
import shlex
import shutil
import sys
import warnings
from collections import defaultdict

import pytest

from tests.searches import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
RELEASES = sorted(folder.name for folder in FIXTURES.glob("release-*"))


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """Work in a copy of all that a release stored: its data, backbone, runs, ensembles and exports."""
    folder = shutil.copytree(FIXTURES / request.param, tmp_path / "moved")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `python -m MODULE WORDS` in this process, and gives its standard output. It records the flags it sees."""

    def command(module, words, status=0):
        words = shlex.split(words)
        command.used[module] |= {word for word in words if word.startswith("--")}
        monkeypatch.setattr(sys, "argv", [module, *words])
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings(action="ignore"):
            runpy.run_module(module, run_name="__main__")
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return json.loads(out) if "--json" in words else out

    command.used = defaultdict(set)
    return command
