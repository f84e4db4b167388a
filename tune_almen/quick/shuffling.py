"""What each feature adds: the score on dev of a member of trees, when that column is shuffled among the rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.rows.roles import FEATURE
from almen_runtime.rows.split import Split
from tune_almen.kinds import metric_of
from tune_almen.quick.fitting import LinearFitter
from tune_almen.quick.trees import HeldOut
from tune_almen.task import Task
from tune_almen.training.linear import Features

MOST_ROWS = 1000


def shuffling_losses(
    task: Task, held_out: list[HeldOut], fitter: LinearFitter, text_vectors: Callable[[Split], Features]
) -> dict[str, float]:
    """By how much the score gets worse, for each feature."""
    info, random = task.info, np.random.default_rng(0)
    parts = []
    for each in held_out:
        fresh = np.flatnonzero(np.isin(each.rows, task.dev.fresh_rows))
        picked = random.permutation(fresh)[: MOST_ROWS // len(held_out)]
        parts.append(replace(each, rows=each.rows[picked], scored=each.scored.take(picked)))
    labels = np.concatenate([part.scored.labels for part in parts])

    def shuffled(part: HeldOut, place: int) -> Array:
        order, values = random.permutation(len(part.rows)), part.scored.values.copy()
        values[:, place] = values[order, place]
        if info.features[place].type != "text":
            return part.head.logits(part.scored.text_logits, values)
        rows = task.dev.take(part.rows)
        cells = np.array(rows.features, object)
        cells[:, place] = cells[order, place]
        vectors = text_vectors(replace(rows, carried={FEATURE.name: list(map(tuple, cells))}))
        return part.head.logits(fitter.logits(part.text_model, vectors), values)

    def score(logits: list[Array]) -> float:
        return metric_of(info).sign * metric_of(info).score(np.concatenate(logits), labels, info.positive)

    whole = score([part.logits() for part in parts])
    return {
        feature.name: whole - score([shuffled(part, place) for part in parts])
        for place, feature in enumerate(info.features)
    }
