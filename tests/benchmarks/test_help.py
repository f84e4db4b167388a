import os
import subprocess
import sys

from tests.searches import ROOT

COMMANDS = [path.stem for path in sorted((ROOT / "benchmarks").glob("*.py")) if "__main__" in path.read_text("utf-8")]


PROGRAM = """
import runpy, sys
for name in sys.argv[1:]:
    sys.argv = [name, "--help"]
    print("=====")
    try:
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    except SystemExit:
        pass
"""


def test_help_is_printed_instead_of_running_a_benchmark(tmp_path):
    """In one process, which imports torch once."""
    no_data = os.environ | {"TUNE_ALMEN_OFFICIAL_DATA": str(tmp_path)}  # A benchmark that does start stops at once.
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *COMMANDS], cwd=ROOT, env=no_data, capture_output=True, text=True
    )
    assert len(COMMANDS) > 10
    printed = dict(zip(COMMANDS, done.stdout.split("=====")[1:], strict=True))
    assert [name for name, text in printed.items() if "\nusage:" not in text] == [], done.stderr
