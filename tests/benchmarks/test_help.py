import os
import subprocess
import sys

import pytest

from tests.searches import ROOT

COMMANDS = [path.stem for path in sorted((ROOT / "benchmarks").glob("*.py")) if "__main__" in path.read_text("utf-8")]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_printed_instead_of_running_the_benchmark(name, tmp_path):
    no_data = os.environ | {"TUNE_ALMEN_OFFICIAL_DATA": str(tmp_path)}  # A benchmark that does start stops at once.
    words = [sys.executable, "-m", f"benchmarks.{name}", "--help"]
    done = subprocess.run(words, cwd=ROOT, env=no_data, capture_output=True, text=True)
    assert done.stdout.startswith("usage:"), done.stderr
