"""The tutorial's commands run as they are written, and print what it shows."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.searches import ROOT

PAGE = (ROOT / "docs" / "tutorial" / "index.md").read_text(encoding="utf-8")


def shape(line):
    """What stays the same on any CPU. Which trials are pruned, and which method is chosen, may differ."""
    line = re.sub(r", about .* left|(?<=^Chosen:).*", "", line).replace("pruned at", "completed at")
    line = re.sub(r"^  \S+ +(probe|fine-tuned|n-grams) +[\d.]+%.*", "a member", line)
    return " ".join(re.sub(r"\d+(\.\d+)?( s| min)?", "N", line).split())


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs" / "tutorial", tmp_path / "tutorial"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    console = "".join(re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", console, flags=re.MULTILINE)[1:]]
    assert len(steps) == 5
    for command, *shown in steps:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        printed = map(shape, done.stdout.splitlines())
        for line in shown:
            assert line in ("...", "") or shape(line) in printed, f"{line!r} is not next in:\n{done.stdout}"
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
