"""Small real searches for tests: data that a tiny model learns in seconds, and ways to run and compare them."""

import csv
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tune_almen.store.run import Run

ROOT = Path(__file__).parent.parent
_FILLER = "the a film book story was is very too also music game day night new old long short".split()  # noqa: SIM905
_KEYWORDS = {"positive": ["good good", "great good"], "negative": ["bad bad", "awful bad"], "neutral": ["fine fine"]}


thorough = pytest.mark.skipif(not os.environ.get("TUNE_ALMEN_THOROUGH"), reason="slow: `make test-thorough` runs it")
"""Whether to run the checks that start Ray again and again."""


def write_reviews(path, rows, seed=0, classes=("positive", "negative")):
    """A pair of keywords among filler words decides each label."""
    draw = random.Random(seed)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "label"])
        for row in range(rows):
            label = classes[row % len(classes)]
            words = [*draw.choices(_FILLER, k=draw.randint(4, 9)), draw.choice(_KEYWORDS[label])]
            draw.shuffle(words)
            writer.writerow([f"{seed}-{row}", " ".join(words), label])
    return Path(path)


def write_splits(folder):
    sizes = {"train": 160, "dev": 60, "test": 40}
    return {name: write_reviews(folder / f"{name}.csv", rows, seed) for seed, (name, rows) in enumerate(sizes.items())}


def flags(**options):
    words = []
    for name, value in options.items():
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words += map(str, value if isinstance(value, list | tuple) else [value])
    return words


def start(module, *words, env=None, **popen):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    command = [sys.executable, "-m", module, *map(str, words)]
    # A shell's background job ignores SIGINT, and its children would inherit that.
    popen["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen
    )


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return out, err


def wait_for(condition, process=None, seconds=120, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(pause)
    return found


def marked_processes(mark):
    """Live processes that inherited TEST_MARK=mark, also those that have lost their parent."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE and process.environ().get("TEST_MARK") == mark:
                found.append(process)
    return found


def workers(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(child.cmdline()).startswith(("ray::_Inner", "ray::_Worker")):
                found.append(child)
    return found


def recorded(folder):
    return Run.open(folder).trials() if (Path(folder) / "run.json").exists() else []


def outcome(folder):
    """All that a search decided and found. It is equal for two searches only if their logits are, to the bit."""
    run = Run.open(folder)
    trials = [(trial.name, trial.status, trial.step, trial.evaluations) for trial in run.trials()]
    members = {
        member.info.name: (member.info, *(member.logits(split).values.tobytes() for split in ("dev", "test")))
        for member in run.members()
    }
    return trials, members
