"""A whole search over the paper's grids on a subset of ComVE: ours against `Trainer.hyperparameter_search`.

Both sides use bf16 if the CPU has it. Ours runs before and after the peer, and its two times are averaged. Afterwards,
untimed, the peer's winner is trained again, and both winners are scored on the whole test set.

    python -m benchmarks.search a [--by-length] [--keep-longest]
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from almen_runtime.readout.tokenization import tokenize
from benchmarks.commands import SMALL_BACKBONE, comve_flags, official_folder, timed, timed_search
from benchmarks.measures import paired_gap
from benchmarks.peer import examples
from benchmarks.search_peer import Peer
from tune_almen.data.builtin import releases
from tune_almen.data.builtin.downloads import download
from tune_almen.data.loading import load_task
from tune_almen.store.run import Run
from tune_almen.training.scoring import score_saved
from tune_almen.tuning.planning.hardware import usable_cpus

LONGEST_ROWS = 4


def write_subset(task: str, rows: int, backbone: str, folder: Path) -> Path:
    """A copy of the official files, with fewer train rows."""
    release = releases.COMVE_A if task == "a" else releases.COMVE_B
    shutil.copytree(official_folder("comve") or download(release, print), folder, copy_function=shutil.copyfile)
    (file,) = folder.rglob(f"subtask{task.upper()}_data_all.csv")
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    tokens = table.drop(columns="id").apply(lambda texts: list(map(len, tokenizer(list(texts))["input_ids"])))
    lengths = tokens.max(axis=1) if task == "a" else tokens["FalseSent"] + tokens.iloc[:, 1:].max(axis=1)
    longest = lengths.nlargest(LONGEST_ROWS).index
    others = table.drop(index=longest).sample(rows - LONGEST_ROWS, random_state=0)
    pd.concat([table.loc[longest], others]).sort_index().to_csv(file, index=False)
    return folder


def our_counts(run: Run) -> dict[str, Any]:
    trials = run.trials()
    return {
        "trials": len(trials),
        "steps": sum(trial.step for trial in trials),
        "work_seconds": sum(trial.seconds for trial in trials),
    }


def explain(name: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    """The ratio of wall times, as a product of four."""

    def parts(side: dict[str, Any]) -> np.ndarray:
        counts = [1, side["trials"], side["steps"], side["work_seconds"], side["seconds"]]
        return np.array(counts[1:]) / np.array(counts[:-1])

    merging, ordering, steps, overhead = parts(theirs) / parts(ours)
    print(
        f"{name}: {theirs['seconds']:.0f} s, {theirs['trials']} trials, {theirs['steps']} steps. "
        f"Ratio {theirs['seconds'] / ours['seconds']:.2f} = merging {merging:.2f} x ordering and ties {ordering:.2f} "
        f"x faster steps {steps:.2f} x overhead {overhead:.2f}",
        flush=True,
    )


def compare_winners(peer: Peer, winner: dict[str, Any], scratch: Path) -> None:
    task = load_task(peer.space.task, peer.space.data.model_copy(update={"max_eval": None}), notify=lambda _: None)
    test, (member,) = tokenize(task.test, task.info, peer.tokenizer), peer.run.members()
    ours = score_saved(member.model_folder, test.cut(member.info.setting["max_length"])).argmax(axis=1)
    trainer = peer.trainer(scratch, learning_rate=winner["learning_rate"], eval_strategy="no")
    trainer.train(trial=winner)
    theirs = trainer.predict(examples(test.cut(winner["max_length"]))).predictions.argmax(axis=1)
    right = [100.0 * (predictions == task.test.labels) for predictions in (ours, theirs)]
    print(
        f"Winners on {len(ours)} test rows: ours {right[0].mean():.1f} (rate {member.info.setting['learning_rate']}), "
        f"the peer's {right[1].mean():.1f} (rate {winner['learning_rate']}); "
        f"difference, with its 95% interval: {paired_gap(*right)}"
    )


def plain_recipe_seconds(peer: Peer, scratch: Path) -> float:
    """Extrapolated from two padded steps and one padded dev batch at each max length, with no overhead at all."""
    torch.set_num_threads(1)
    seconds = 0.0
    for length in peer.grid["max_length"]:
        trainer = peer.trainer(scratch, pad_to=length, max_steps=2, eval_strategy="no")
        trainer.train(trial={"max_length": length})
        trained = time.perf_counter()
        trainer.predict(trainer.eval_dataset[:32])
        scoring = (time.perf_counter() - trained) * len(trainer.eval_dataset) / 32
        training = (trained - trainer.began) * peer.recipe.total_steps / 2
        seconds += len(peer.grid["learning_rate"]) * (training + scoring * peer.space.training.evaluation_count)
    return seconds / usable_cpus()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["a", "b"])
    parser.add_argument("--backbone", default=SMALL_BACKBONE)
    parser.add_argument("--max-train", type=int, default=256)
    parser.add_argument("--max-eval", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--by-length", action="store_true", help="also run the peer with its grouping by length")
    parser.add_argument("--keep-longest", action="store_true", help="keep the longest train rows in the subset")
    flags = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    words = [*comve_flags(flags.task), "--backbones", flags.backbone, "--epochs", flags.epochs]
    words += ["--max-train", flags.max_train, "--max-eval", flags.max_eval, "--precision", "fast"]
    words += ["--cpus-per-trial", 1, "--max-concurrent", usable_cpus()]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if flags.keep_longest:
            words += ["--data", write_subset(flags.task, flags.max_train, flags.backbone, scratch / "data")]
        first_seconds, run = timed_search(scratch / "first", *words)
        peers = {}
        for name, extra in {"Trainer": [], "Trainer, by length": ["--by-length"]}.items():
            if flags.by_length or not extra:
                seconds = timed("benchmarks.search_peer", run.folder, scratch / "peer.json", *extra)
                peers[name] = json.loads((scratch / "peer.json").read_text()) | {"seconds": seconds}
        second_seconds, second = timed_search(scratch / "second", *words)
        turns = [our_counts(run) | {"seconds": first_seconds}, our_counts(second) | {"seconds": second_seconds}]
        ours = {key: (turns[0][key] + turns[1][key]) / 2 for key in turns[0]}
        print(
            f"Ours: {first_seconds:.0f} and {second_seconds:.0f} s, {ours['trials']:g} trials, {ours['steps']:g} steps"
        )
        for name, theirs in peers.items():
            explain(name, ours, theirs)
        peer = Peer(run)
        compare_winners(peer, peers["Trainer"]["winner"], scratch)
        plain = plain_recipe_seconds(peer, scratch)
        print(f"Plain recipe, extrapolated: {plain:.0f} s. Ratio {plain / ours['seconds']:.1f}")


if __name__ == "__main__":
    main()
