"""How a quick member scores with fewer train rows, which shows what more of them would be worth."""

from dataclasses import replace

import numpy as np

from almen_runtime.readout.lines import flat_labels, lines_of
from tune_almen.data.splitting import groups_of, random_ranks
from tune_almen.kinds import kind_of, metric_of
from tune_almen.quick.fitting import LinearFitter, Validation
from tune_almen.quick.refit_gain import dev_rounds
from tune_almen.quick.vocabulary import LEAST_AMONG_FEW
from tune_almen.task import Task
from tune_almen.training.linear import Features, Linear

SHARES = (1 / 8, 1 / 4, 1 / 2)
LEAST_ROWS = 16


def learning_curve(
    task: Task, fitter: LinearFitter, validated: Validation, train: Features, rows: np.ndarray, dev: Features | None
) -> list[tuple[int, float]]:
    """Rows learnt and dev score, from the fewest rows to all. The arguments are those of `refit_gain`.

    Each sample holds the one before it, and its fit starts from that one's model, which has seen no other row.
    """
    split, rounds = task.train.take(rows), list(dev_rounds(task, train, rows, dev))
    ranks = random_ranks(groups_of(split, 0), kind_of(task.info).strata(split.known_labels), 0)
    whole = round(np.mean([len(seen) for seen, _, _ in rounds]))
    shares, scored = [share for share in SHARES if share * whole >= LEAST_ROWS], split if dev is None else task.dev
    logits, sizes = np.empty((len(shares), *validated.logits.shape), np.float32), np.zeros(len(shares))
    for seen, unseen, features in rounds:
        model = None
        for point, share in enumerate(shares):
            kept = seen[ranks[seen] <= np.quantile(ranks[seen], share)]
            model = _fitted(fitter, train.take(kept), split.known_labels[kept], validated.penalty, model)
            logits[point, lines_of(scored.known_labels, unseen)] = fitter.logits(model, features)
            sizes[point] += len(kept) / len(rounds)
    lines, metric = lines_of(scored.known_labels, scored.fresh_rows), metric_of(task.info)
    labels = flat_labels(scored.known_labels)[lines]
    scores = [metric.score(each[lines], labels, task.info.positive) for each in (*logits, validated.logits)]
    points = dict(zip([*map(round, sizes.tolist()), whole], scores, strict=True))  # A large group may fill two samples.
    return [(size, score) for size, score in points.items() if np.isfinite(score)]


def _fitted(fitter: LinearFitter, sample: Features, labels: np.ndarray, penalty: float, start: Linear | None) -> Linear:
    """Most n-grams are too rare in a sample to be in its vocabulary. Leaving them out saves most of the time."""
    width = sample.values.shape[1]
    columns = np.arange(width)
    if not isinstance(sample.values, np.ndarray):
        is_known = np.bincount(sample.values.indices, minlength=width) >= LEAST_AMONG_FEW
        columns = columns[is_known | (columns >= width - sample.scaled)]
        sample = replace(sample, values=sample.values[:, columns])
    own = fitter.go_on(sample, labels, penalty, start and Linear(start.weight[columns], start.bias))
    weight = np.zeros((width, own.weight.shape[1]), np.float32)
    weight[columns] = own.weight
    return Linear(weight, own.bias)
