"""Running and timing whole commands, each in a process of its own, so that imports and Ray's start count."""

import os
import subprocess
import sys
import time
from pathlib import Path

from almen_runtime.readout.encoded import Encoded
from tune_almen.store.run import Run

SMALL_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


def official_folder(name: str) -> str | None:
    """Where TUNE_ALMEN_OFFICIAL_DATA holds "comve" or "counterfactual". With None, the files are downloaded."""
    root = os.environ.get("TUNE_ALMEN_OFFICIAL_DATA")
    return str(Path(root) / name) if root else None


def comve_flags(task: str) -> list[str]:
    """The paper's space for "a" or "b"."""
    folder = official_folder("comve")
    return ["--space", f"almen-{task}", *(["--data", folder] if folder else [])]


def comve_a_rows(backbone: str) -> tuple[Encoded, Encoded]:
    """Train and dev, in the backbone's tokens."""
    from transformers import AutoTokenizer

    from almen_runtime.readout.tokenization import tokenize
    from search_spaces.schema import Data
    from tune_almen.data.loading import load_task

    task = load_task("comve-a", Data(folder=official_folder("comve")), notify=lambda _: None)
    tokenizer = AutoTokenizer.from_pretrained(backbone)
    return tokenize(task.train, task.info, tokenizer).full, tokenize(task.dev, task.info, tokenizer).full


def timed(module: str, *words: object, checkout: Path | None = None) -> float:
    """With a `checkout`, its code runs in this environment."""
    command = [sys.executable, "-m", module, *map(str, words)]
    environment = os.environ | ({"PYTHONPATH": str(checkout)} if checkout else {})
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, cwd=checkout, env=environment)
    if done.returncode:
        raise SystemExit(f"{module} ended with status {done.returncode}:\n{done.stderr[-3000:]}")
    return time.perf_counter() - began


def timed_search(out: Path, *words: object) -> tuple[float, Run]:
    return timed("tune_almen.search", *words, "--out", out), Run.open(out)
