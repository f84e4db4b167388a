"""How many rows random labelling needs for the score that the rows of `suggest` give.

python -m benchmarks.suggestions --data DATA

Each seed starts from random rows, and adds a batch of suggested ones a round. The model is one linear member, on
n-grams or on the vectors of a small encoder, and its score is on test. Rows are encoded once, so the n-grams are
weighed by the whole pool. Of those, a model uses the ones that three of its own rows have.
"""

import argparse
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from almen_runtime.answers.calibrations import Answers, Calibration
from almen_runtime.rows.split import Split
from benchmarks.commands import SMALL_BACKBONE
from benchmarks.quality_sets import SETS
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.suggestion.selection import most_useful
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.quick.fitting import LinearFitter
from tune_almen.quick.ngrams import WHOLE_TEXT, ngram_features
from tune_almen.quick.vocabulary import LEAST_AMONG_FEW, vocabulary_of
from tune_almen.task import Task
from tune_almen.training.linear import Features

BATCHES = {"banking77": 400, "counterfactual": 200}
PENALTIES = {"n-grams": 0.05, "probe": 0.1}
RANDOM_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24)


@dataclass(frozen=True)
class Learner:
    task: Task
    """Its train rows are the pool, and its dev rows are the set's test."""
    pool: Features
    test: Features
    penalty: float

    def answers(self, rows: np.ndarray) -> tuple[float, Answers]:
        """Of a model that learnt these rows: its score, and its answers to the pool."""
        pool, test, objective = self.pool, self.test, objective_of(self.task.info)
        if not isinstance(pool.values, np.ndarray):
            known = np.flatnonzero(np.bincount(pool.take(rows).values.indices) >= LEAST_AMONG_FEW)
            pool, test = (replace(each, values=each.values[:, known]) for each in (pool, test))
        fitter, labels = LinearFitter(self.task, [self.penalty]), self.task.train.known_labels[rows]
        calibration = Calibration()
        if objective.fits_threshold:  # Without one, random rows would find few of the rare class, and lose unfairly.
            calibration = objective.calibrate(fitter.in_folds(pool.take(rows), rows).logits.astype(float), labels)
        model = fitter.solve(pool.take(rows), labels, self.penalty)
        on_test, on_pool = (calibration.answers(fitter.logits(model, each).astype(float)) for each in (test, pool))
        return objective.score(on_test, self.task.dev.known_labels), on_pool


def task_of(name: str, data: Path) -> Task:
    splits = SETS[name].read(data)
    tables = {"train": splits["train"], "dev": splits["test"]}
    return load_task(None, Data(), SETS[name].metric, tables=tables, checks_leaks=False, notify=lambda _: None)


def learner_of(task: Task, member: str) -> Learner:
    if member == "n-grams":
        vocabulary = vocabulary_of(task.train, task.info, LEAST_AMONG_FEW)
        pool, test = (ngram_features(vocabulary, split, task.info, WHOLE_TEXT) for split in (task.train, task.dev))
    else:
        pool, test = (vectors_of(split, task) for split in (task.train, task.dev))
    return Learner(task, pool, test, PENALTIES[member])


def vectors_of(rows: Split, task: Task) -> Features:
    from transformers import AutoTokenizer

    from almen_runtime.readout.long_sequences import Windowing
    from almen_runtime.readout.tokenization import tokenize
    from tune_almen.quick.encoder import at_depth
    from tune_almen.training.models import load_backbone
    from tune_almen.training.pooling import pooling_scorer

    encoded = tokenize(rows, task.info, AutoTokenizer.from_pretrained(SMALL_BACKBONE)).read(Windowing(128, 1))
    scorer = pooling_scorer(load_backbone(SMALL_BACKBONE, outputs=1, seed=0), "cpu", "auto")
    return at_depth(Features.of(scorer.outputs(encoded), encoded), "last")


def suggested_scores(learner: Learner, start: np.ndarray, rounds: int) -> list[float]:
    """After each round."""
    task, rows, scores = learner.task, start, []
    _, answers = learner.answers(rows)
    for _ in range(rounds):
        rest = np.setdiff1d(np.arange(len(task.train)), rows)
        doubts = ensemble_kind(task.info).doubts(answers, answers.log_probabilities[None])[rest]
        rows = np.append(rows, rest[most_useful(task.train.take(rest), doubts, len(start))])
        score, answers = learner.answers(rows)
        scores.append(score)
    return scores


def compare(learner: Learner, batch: int, rounds: int, seeds: list[int]) -> None:
    sizes, suggested, random = batch * np.array(RANDOM_BATCHES), [], []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(learner.task.train))
        suggested.append(suggested_scores(learner, order[:batch], rounds))
        random.append([learner.answers(order[:size])[0] for size in sizes])
    curve = np.maximum.accumulate(np.mean(random, axis=0))
    print("  random:", ", ".join(f"{size:,} rows {100 * score:.1f}" for size, score in zip(sizes, curve, strict=True)))
    for number, scores in enumerate(np.transpose(suggested), 2):
        needed = np.exp(np.interp(scores.mean(), curve, np.log(sizes)))
        print(
            f"  {number * batch:,} rows: {100 * scores.mean():.1f} (seeds {100 * scores.min():.1f} to "
            f"{100 * scores.max():.1f}), random {100 * np.interp(np.log(number * batch), np.log(sizes), curve):.1f}, "
            f"which needs {'over ' * bool(scores.mean() > curve[-1])}{needed / (number * batch):.2f} times the rows",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--sets", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--members", nargs="+", choices=PENALTIES, default=list(PENALTIES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    for name in flags.sets:
        task = task_of(name, flags.data)
        for member in flags.members:
            print(f"{name}, {member}, {task.info.metric}")
            compare(learner_of(task, member), BATCHES[name], flags.rounds, flags.seeds)


if __name__ == "__main__":
    main()
