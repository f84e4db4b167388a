"""Our L-BFGS against torch's and SciPy's, in fitting the n-gram model and a probe as a search does.

python -m benchmarks.linear --data DATA

All three remember as many steps and stop by the same rule. The dev rows are a tenth of train where a set has none.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.optimize
import torch

from almen_runtime.readout.tokenization import tokenize
from benchmarks.quality_sets import SETS
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.kinds import KINDS
from tune_almen.quick import ngrams
from tune_almen.quick.encoder import PENALTIES
from tune_almen.quick.fitting import LinearFitter
from tune_almen.quick.vocabulary import least_groups, vocabulary_of
from tune_almen.task import Task
from tune_almen.training import lbfgs, linear
from tune_almen.training.allocator import keep_freed_memory
from tune_almen.training.linear import Features
from tune_almen.training.models import load_backbone
from tune_almen.training.pooling import pooling_scorer
from tune_almen.training.tokenizer import load_tokenizer


def with_torch(objective: lbfgs.Objective, point: torch.Tensor, iterations: int) -> torch.Tensor:
    point, lowest = point.clone(), np.inf

    def closure() -> float:
        nonlocal lowest
        value, point.grad = objective(point)
        # Its own tolerance is not relative. Its first line search starts with tiny steps, which must not end it.
        if optimizer.state[point]["n_iter"] > 1 and 0 < lowest - value < lbfgs.LEAST_GAIN * value:
            raise StopIteration
        lowest = min(lowest, value)
        return value

    optimizer = torch.optim.LBFGS(
        [point], max_iter=iterations, history_size=lbfgs.HISTORY, line_search_fn="strong_wolfe"
    )
    with suppress(StopIteration):
        optimizer.step(closure)
    return point


def with_scipy(objective: lbfgs.Objective, point: torch.Tensor, iterations: int) -> torch.Tensor:
    def shaped(flat: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(flat).float().view(point.shape)

    def flat_objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(shaped(flat))
        return value, gradient.numpy().ravel()

    options = {"maxiter": iterations, "maxcor": lbfgs.HISTORY, "ftol": lbfgs.LEAST_GAIN}
    found = scipy.optimize.minimize(flat_objective, point.numpy().ravel(), jac=True, method="L-BFGS-B", options=options)
    return shaped(found.x)


SOLVERS = {"ours": lbfgs.minimize, "torch": with_torch, "scipy": with_scipy}


def ngram_features(task: Task) -> Iterator[Features]:
    vocabulary = vocabulary_of(task.train, task.info, least_groups(task.train, task.info))
    for split in (task.train, task.dev):
        yield ngrams.ngram_features(vocabulary, split, task.info, ngrams.WHOLE_TEXT)


def probe_features(task: Task, backbone: str) -> Iterator[Features]:
    scorer = pooling_scorer(load_backbone(backbone, outputs=1, seed=0), "cpu", "fast")
    for split in (task.train, task.dev):
        encoded = tokenize(split, task.info, load_tokenizer(backbone)).cut(128)
        yield Features.of(scorer.outputs(encoded), encoded)


def task_of(name: str, data: Path) -> Task:
    with tempfile.TemporaryDirectory() as scratch:
        SETS[name].write(data, folder := Path(scratch, name))
        files = {path.stem: str(path) for path in folder.iterdir() if path.stem != "test"}
        return load_task(None, Data(kind=KINDS[SETS[name].kind].title, **files), notify=lambda _: None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["banking77", "irony", "sick"])
    parser.add_argument("--backbone", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    keep_freed_memory()
    for name in options.sets:
        task = task_of(name, options.data)
        members = {
            "n-grams": (ngram_features(task), ngrams.ngram_penalties(task)),
            "probe": (probe_features(task, options.backbone), PENALTIES),
        }
        for member, ((train, dev), penalties) in members.items():
            for solver, minimize in SOLVERS.items():
                with mock.patch.object(linear, "minimize", minimize):
                    began = time.process_time()
                    fitted = LinearFitter(task, penalties).on_dev(train, np.arange(len(task.train)), dev)
                    seconds = time.process_time() - began
                print(f"{name:10} {member:8} {solver:6} {seconds:6.2f} CPU s, dev loss {fitted.loss:.4f}", flush=True)


if __name__ == "__main__":
    main()
