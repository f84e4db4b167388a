"""Run every path that uses a GPU, through Ray, and print how much of each one's time the GPUs were busy.

It needs no network: the models are random ones of real sizes, and the rows are made up. Without a GPU all is small,
and Ray hands out two GPUs that are only counted, so that the same code runs in workers on the CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers.utils import logging as transformers_logging

from benchmarks.gpu_use import busy_samples, busy_share
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict
from tests.made_up_rows import as_kind, messages
from tests.tiny_models import tiny_backbone
from tune_almen.search import search
from tune_almen.store.run import Run
from tune_almen.tuning.environment import environment
from tune_almen.tuning.local_ray import PACKAGES, local_ray
from tune_almen.tuning.planning.hardware import only_usable_cards, this_machine

_ENCODERS = {
    "small": ("bert", 6, 384, 30_522),
    "base": ("deberta-v2", 12, 768, 128_100),
    "large": ("roberta", 24, 1024, 50_265),
}
"""The family, layers, width and vocabulary of MiniLM, DeBERTa-v3 base and RoBERTa large."""
_MOST_CHANGE = 0.05
"""Of a probability. In sixteen bits it depends a little on the other rows of its batch."""


class Skipped(Exception):
    pass


def require(condition: object, fault: str) -> None:
    if not condition:
        raise RuntimeError(fault)


class Check:
    def __init__(self, folder: Path, gpus: int) -> None:
        self.folder, self.gpus = folder, gpus
        self.train, self.test = (messages(2000), messages(400, 1)) if gpus else (messages(120), messages(40, 1))

    def backbone(self, name: str) -> Path:
        family, layers, width, vocabulary = _ENCODERS[name]
        sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": width // 64}
        sizes |= {"intermediate_size": 4 * width, "vocab_size": vocabulary, "initializer_range": 0.02}
        place = self.folder / name
        return place if place.exists() else tiny_backbone(place, family, **sizes if self.gpus else {})

    def search(self, name: str, kind: str = "classification", **options: Any) -> Run:
        said: list[str] = []
        rows = {"train": as_kind(self.train, kind), "test": as_kind(self.test, kind)}
        in_small = {} if self.gpus else {"max_concurrent": 1, "cpus_per_trial": 1}
        run = search(out=self.folder / "runs" / name, notify=said.append, **rows | in_small | options)
        faults = [f"{trial.name}: {trial.reason}" for trial in run.trials() if trial.status in ("failed", "diverged")]
        faults += [line for line in said if "died" in line or "goes on without" in line]
        faults += [line for line in said if self.gpus and ("the CPU is used" in line or "uses its CPU" in line)]
        require(not faults, "\n".join(faults))
        require(run.finished and run.all_members(), "The search left no member.")
        require(all(member.has_logits("test") for member in run.all_members()), "A member was not scored on test.")
        return run

    def trial(self, name: str, backbone: str = "small", **options: Any) -> Run:
        one = {"backbones": [self.backbone(backbone)], "learning_rates": [1e-4], "epochs": 1}
        return self.search(name, **one | options)

    def gpu_tests(self) -> None:
        if not self.gpus:
            raise Skipped("no GPU")
        command = [sys.executable, "-m", "pytest", "-q", "tests/tune_almen/training/test_gpu.py"]
        done = subprocess.run(command, cwd=PACKAGES, capture_output=True, text=True)
        require(done.returncode == 0, (done.stdout + done.stderr)[-4000:])

    @cached_property
    def grid(self) -> Run:
        backbones = [self.backbone("base"), self.backbone("large")]
        return self.search("grid", backbones=backbones, learning_rates=[1e-5, 3e-5], epochs=2)

    def automatic(self) -> None:
        candidates = [self.backbone("small"), self.backbone("base")]
        run = self.search("automatic", candidates=candidates, time_budget=60 if self.gpus else 40)
        require(run.trials() or not self.gpus, "It fine-tuned nothing.")

    def shared_card(self) -> None:
        count = 4 if self.gpus else 2
        self.trial("shared", seeds=list(range(count)), gpus_per_trial=1 / count, max_concurrent=count)

    def two_gpus(self) -> None:
        if self.gpus == 1:
            raise Skipped("one GPU")
        # Adam magnifies the rounding of gradients that should be zero, unless its epsilon is large.
        exact = {
            "dropout": [0],
            "space": {"training": {"adam_epsilon": 1e-3}},
            "precision": "fp32",
            "learning_rates": [1e-3],
        }
        runs = [self.trial(f"gpus-{count}", gpus_per_trial=count, **exact) for count in (1, 2)]
        one, two = ([each.loss for each in run.trials()[0].evaluations] for run in runs)
        require(np.allclose(one, two, atol=1e-3), f"The dev losses are {two} on two GPUs, and {one} on one.")

    @cached_property
    def ensemble(self) -> Any:
        return fit(self.grid, notify=lambda _: None)

    def predict(self, model: Any = None) -> None:
        stored = pd.read_csv(self.ensemble.folder / "test_predictions.csv").select_dtypes("float")
        answers = predict(model or self.ensemble, self.test, notify=lambda _: None)
        change = np.abs(answers[stored.columns].to_numpy() - stored.to_numpy()).max()
        require(change <= _MOST_CHANGE, f"Its probabilities are up to {change:.2f} from those of the search.")

    def export(self) -> None:
        self.predict(export(self.ensemble, self.folder / "export", notify=lambda _: None))


PATHS: dict[str, Callable[[Check], object]] = {
    "gpu-tests": Check.gpu_tests,
    "grid": lambda check: check.grid,
    "automatic": Check.automatic,
    **{
        kind: partial(Check.trial, name=kind, kind=kind)
        for kind in ("multiple-choice", "multi-label", "regression", "tagging")
    },
    "folds": partial(Check.trial, name="folds", folds=3, refit=True),
    "lora": partial(Check.trial, name="lora", backbone="base", lora_rank=[8], frozen_layers=[1]),
    "shared-card": Check.shared_card,
    "two-gpus": Check.two_gpus,
    "fit": lambda check: check.ensemble,
    "predict": Check.predict,
    "export": Check.export,
}


def _outcome(name: str, check: Check) -> str:
    try:
        PATHS[name](check)
    except Skipped as reason:
        return f"skipped: {reason}"
    except Exception:
        traceback.print_exc()
        return "FAILED"
    return "ok"


def run_paths(names: list[str], folder: Path) -> list[str]:
    """Print a line for each path, and return those that failed."""
    machine, failed, began = this_machine(), [], time.monotonic()
    properties = map(torch.cuda.get_device_properties, range(torch.cuda.device_count() if machine.gpus else 0))
    cards = {f"GPU-{card.uuid}": card.name for card in properties}
    print(", ".join(cards.values()) or "No GPU: a small check on the CPU")
    print(f"{'Path':16}{'Seconds':>8}{'GPU busy':>10}")
    check = Check(folder, machine.gpus)
    with only_usable_cards(), local_ray(max(machine.cpus, 4), machine.gpus or 2), busy_samples(list(cards)) as samples:
        for name in names:
            start, first = time.monotonic(), len(samples)
            outcome = _outcome(name, check)
            failed += [name] if outcome == "FAILED" else []
            print(f"{name:16}{time.monotonic() - start:8.0f}{busy_share(samples[first:]):>10}  {outcome}", flush=True)
    print(f"{'All':16}{time.monotonic() - began:8.0f}{busy_share(samples):>10}")
    return failed


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paths", nargs="+", choices=PATHS, default=list(PATHS), help="by default, all")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs, with their logs")
    flags = parser.parse_args(words)
    transformers_logging.disable_progress_bar()
    if flags.out and flags.out.exists():
        parser.error(f"{flags.out} exists, and its finished runs would not run again. Name a new folder.")
    paths = os.pathsep.join(filter(None, [str(PACKAGES), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as scratch, environment({"PYTHONPATH": paths}):
        if failed := run_paths(flags.paths, (flags.out or Path(scratch)).absolute()):
            raise SystemExit(f"Failed: {', '.join(failed)}. With --out, the runs and their logs are kept.")


if __name__ == "__main__":
    main()
