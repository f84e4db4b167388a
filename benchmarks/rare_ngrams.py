"""What it costs the n-gram model to know only the n-grams that several independent rows have.

python -m benchmarks.rare_ngrams --data DATA

The penalty is chosen on dev, and the score is on test, with the calibration and thresholds that `fit` would give.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from almen_runtime.readout.kinds import readout_of
from almen_runtime.readout.lines import flat_labels
from almen_runtime.rows.split import Split
from benchmarks.quality_sets import SETS
from ensemble.kinds import objective_of
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.kinds import KINDS, metric_of
from tune_almen.ngram_vectors import ngram_vectors
from tune_almen.quick.fitting import LinearFitter
from tune_almen.quick.ngrams import ngram_penalties
from tune_almen.quick.vocabulary import vocabulary_of
from tune_almen.task import Task
from tune_almen.training.linear import Features


def task_of(name: str, data: Path, most_rows: int | None) -> Task:
    with tempfile.TemporaryDirectory() as scratch:
        SETS[name].write(data, folder := Path(scratch, name))
        files = {path.stem: str(path) for path in folder.iterdir()}
        settings = Data(kind=KINDS[SETS[name].kind].title, max_train=most_rows, **files)
        return load_task(None, settings, SETS[name].metric, notify=lambda _: None)


def scored(task: Task, least: int) -> tuple[float, int]:
    """The test score, and the number of n-grams."""
    assert task.test is not None
    vocabulary, readout = vocabulary_of(task.train, task.info, least), readout_of(task.info)

    def features(split: Split) -> Features:
        sequences, counts = readout.ngram_sequences(split)
        return Features(ngram_vectors(vocabulary, sequences), counts, readout.outputs)

    fitter, objective = LinearFitter(task, ngram_penalties(task)), objective_of(task.info)
    fitted = fitter.on_dev(features(task.train), np.arange(len(task.train)), features(task.dev))
    calibration = objective.calibrate(fitted.logits.astype(float), flat_labels(task.dev.known_labels))
    answers = calibration.answers(fitter.logits(fitted.model, features(task.test)).astype(float))
    return objective.score(answers, flat_labels(task.test.known_labels)), len(vocabulary.hashes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the public sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--least", nargs="+", type=int, default=[2, 3, 5, 10], help="the bounds to try")
    parser.add_argument("--max-train", type=int)
    options = parser.parse_args()
    for name in options.sets:
        task = task_of(name, options.data, options.max_train)
        results = {least: scored(task, least) for least in options.least}
        cells = (f"{least}: {metric_of(task.info).show(score)} ({size:,})" for least, (score, size) in results.items())
        print(f"{name:15}{len(task.train):7,} rows, {task.info.metric:10}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
