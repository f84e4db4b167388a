"""Ways to train that the automatic search might use, each against the plain way, on dev rows."""

import argparse
import os
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from almen_runtime.readout.long_sequences import Windowing
from benchmarks.evidence.record import MAX_LENGTH, Bench, tuner_for
from benchmarks.evidence.table import Curve
from benchmarks.evidence.wanted import MINILM
from search_spaces.schema import Space
from tune_almen.kinds import kind_of, metric_of
from tune_almen.kinds.multi_label import average_precisions
from tune_almen.quick.encoder import PENALTIES, FrozenEncoder
from tune_almen.quick.fitting import LinearFitter
from tune_almen.training.frozen_store import MemoryStore, keeping_frozen_outputs
from tune_almen.training.scoring import score_saved

_ROWS_A_CLASS, _CLASSES_A_BATCH, _STEPS, _RATE, _TEMPERATURE = 10, 16, 72, 2e-5, 0.05
"""Of contrastive tuning: three epochs on Banking77, with two rows of each class in a batch."""


def _show(name: str, bench: Bench, logits: np.ndarray) -> None:
    info = bench.task.info
    score = metric_of(info).score(logits, bench.sample.labels, info.positive)
    print(f"| {bench.name} | {name} | {bench.sample.loss(logits):.3f} | {100 * score:.1f} |", flush=True)


def averaging(bench: Bench, scratch: Path) -> None:
    """The mean of the weights at three points of the cool-down, against the last of them."""
    tuner, dev, table = tuner_for(Curve(bench.name, "tune", MINILM, 1600, frozen=0.5), bench)
    checkpoints = []
    for share in (0.6, 0.8, 1.0):
        tuner.train(round(share * table["steps"]))
        tuner.save_model(folder := scratch / f"{bench.name}-{share}")
        checkpoints.append(load_file(folder / "model.safetensors"))
    _show("last checkpoint", bench, tuner.logits(dev))
    mean = {name: torch.stack([each[name] for each in checkpoints]).mean(0) for name in checkpoints[0]}
    save_file(mean, folder / "model.safetensors", {"format": "pt"})
    _show("mean of three", bench, score_saved(folder, dev))


def contrastive(bench: Bench, scratch: Path) -> None:
    """A probe on ten rows a class, before and after the encoder has learnt to pair the rows of each class."""
    labels, random = bench.task.train.known_labels, np.random.default_rng(0)
    rows = np.array([random.permutation(np.flatnonzero(labels == each))[:_ROWS_A_CLASS] for each in np.unique(labels)])
    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM).train()
    optimizer = torch.optim.AdamW(model.encoder.parameters(), _RATE)
    for _ in range(_STEPS):
        pairs = random.permuted(random.permutation(rows)[:_CLASSES_A_BATCH], axis=1)[:, :2]
        inputs = tokenizer(
            [bench.task.train.texts[row][0] for row in pairs.T.ravel()], padding=True, return_tensors="pt"
        )
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        first, second = torch.nn.functional.normalize(sums).chunk(2)
        torch.nn.functional.cross_entropy(first @ second.T / _TEMPERATURE, torch.arange(len(first))).backward()
        optimizer.step()
        optimizer.zero_grad()
    for part in (model, tokenizer):
        part.save_pretrained(scratch / "contrastive")

    task = replace(bench.task, train=bench.task.train.take(rows.ravel()))
    for name, source in {"probe": MINILM, "contrastive tuning, then a probe": str(scratch / "contrastive")}.items():
        encoder = FrozenEncoder(
            bench.planner(task, Space()).checked(source), task, Windowing(MAX_LENGTH), "cpu", "fp32"
        )
        fitted = LinearFitter(task, PENALTIES).on_dev(
            encoder.first_rows(rows.size), encoder.order, encoder.all_rows("dev")
        )
        _show(f"{name}, ten rows a class", bench, fitted.logits)


def sampling(bench: Bench) -> None:
    """`hard` against `under`. The score is the average precision, which needs no threshold."""
    for way, seed in product(("under", "hard"), (1, 2)):
        tuner, dev, table = tuner_for(Curve(bench.name, "tune", MINILM, 3200, frozen=0.5), bench, way, seed)
        tuner.train(table["steps"])
        logits, labels = tuner.logits(dev), bench.task.dev.known_labels
        (precision,) = average_precisions(np.diff(logits), labels[:, None] == 1)
        loss = kind_of(bench.task.info).dev_loss(logits, labels)
        print(f"| {bench.name} | {way}, seed {seed} | {loss:.3f} | {100 * precision:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("idea", choices=["averaging", "contrastive", "sampling"])
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    flags = parser.parse_args()
    print("| Task | Model | Loss | Score |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, keeping_frozen_outputs(MemoryStore()):
        if flags.idea == "averaging":
            for name in ("irony", "sick", "stsb"):
                averaging(Bench(name, flags.data), Path(scratch))
        elif flags.idea == "contrastive":
            contrastive(Bench("banking77", flags.data), Path(scratch))
        else:
            sampling(Bench("counterfactual", flags.data, whole_dev=True))


if __name__ == "__main__":
    main()
