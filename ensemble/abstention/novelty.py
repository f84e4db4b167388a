"""Fitting the measure of novelty, from the vectors that a probe stored, or else from the words of dev."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from almen_runtime.answers.novelty import FAR_SHARE, Novelty, NoveltyScale, landmarks_file, word_vectors
from almen_runtime.arrays import Array, numbered
from almen_runtime.readout.kinds import readout_of
from almen_runtime.rows.split import Split
from ensemble.abstention.landmarks import Landmarks
from ensemble.evaluation.groups import effective_count
from ensemble.members.pool import Pool, Rows, row_order
from tune_almen.kinds import kind_of
from tune_almen.store.members import PROBE, PROBE_TREES
from tune_almen.store.row_vectors import RowVectors
from tune_almen.store.run import Run

_LANDMARKS_OF_A_PROBE, _LANDMARKS_OF_WORDS = 1000, 100
_FOLDS, _MOST_KNOWN = 5, 10_000
_SAMPLE = 3000
"""So many dev rows are plenty for the scale alone."""
_LEAST_ROWS, _LEAST_SPREAD = 20, 1e-4


class _Source(NamedTuple):
    """The probe with the most weight among those that stored vectors, or else the words of the first run."""

    run: Run
    member: str | None = None
    stored: RowVectors | None = None

    def rows(self, pool: Pool, split: str, kept: Array | slice) -> tuple[Split, Array]:
        """Some of the pool's rows, and their vectors."""
        rows, wanted = self.run.split(split), readout_of(pool.task).row_ids(pool.splits[split].ids)
        assert rows is not None, "its members have logits for them"
        places = row_order(rows.ids, Rows(wanted, None, "its members"), f"The {split} rows of {self.run.folder}")[kept]
        rows = rows.take(places)
        return rows, word_vectors(rows) if self.stored is None else getattr(self.stored, split)[places]


@dataclass(frozen=True, eq=False)
class FittedNovelty:
    measure: Novelty
    dev: Array
    """Of the scored rows, each against landmarks that it had no part in."""
    dev_as_unknown: Array
    """The same without the landmarks of each row's class."""
    source: _Source

    def of_test(self, pool: Pool) -> Array:
        return self.measure.of(self.source.rows(pool, "test", slice(None))[1])


def fit_novelty(runs: list[Run], pool: Pool, weights: Array, *, of_every_row: bool) -> FittedNovelty | None:
    """None without a run, and where the rows are too few or all alike."""
    if not runs or pool.scored_dev.rows < _LEAST_ROWS:
        return None
    source, scored = _source(runs, pool, weights), pool.scored_dev
    sample = np.sort(np.random.default_rng(0).permutation(scored.rows)[: None if of_every_row else _SAMPLE])
    rows, vectors = source.rows(pool, "dev", np.flatnonzero(~pool.ties["dev"].overlaps)[sample])
    groups = numbered(rows.repeat_keys) if scored.groups is None else scored.groups[sample]
    strata = kind_of(pool.task).strata(rows.known_labels)
    if (found := _against_landmarks(source.stored, vectors, groups, strata)) is None:
        return None
    landmarks, nearest = found[0].points, found[1].astype(float)
    usual, spread = float(np.median(nearest[:, 0])), float(nearest[:, 0].std())
    if spread < _LEAST_SPREAD:
        return None
    far = (usual - float(np.quantile(nearest[:, 0], FAR_SHARE))) / spread
    checksum = zlib.crc32(landmarks_file(landmarks))
    scale = NoveltyScale(source.member, usual, spread, far, effective_count(groups), checksum)
    return FittedNovelty(Novelty(scale, landmarks), scale.novelty(nearest[:, 0]), scale.novelty(nearest[:, 1]), source)


def _source(runs: list[Run], pool: Pool, weights: Array) -> _Source:
    for place in np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]:
        origin = pool.origins[place]
        if origin.run is None or origin.kind not in (PROBE, PROBE_TREES):
            continue
        run = runs[origin.run]
        member = run.member(str(origin.name_in_run), origin.kind)
        if member and (stored := RowVectors.read(member, run.record["rows"])):
            return _Source(run, origin.name, stored)
    return _Source(runs[0])


def _against_landmarks(
    stored: RowVectors | None, dev: Array, groups: Array, strata: Array
) -> tuple[Landmarks, Array] | None:
    """The landmarks are of train where a probe stored it. Otherwise they are of dev, which is measured in folds."""
    most = _LANDMARKS_OF_WORDS if stored is None else _LANDMARKS_OF_A_PROBE
    classes = 1 + max(strata.max(), 0 if stored is None else stored.train_strata.max(initial=0))
    if stored is not None and len(stored.train):
        of_train = Landmarks.of(stored.train, stored.train_groups, stored.train_strata, classes, most)
        return (of_train, of_train.nearest(dev, strata)) if of_train else None
    random, nearest = np.random.default_rng(0), np.empty((len(dev), 2))
    known, folds = random.permutation(len(dev))[:_MOST_KNOWN], random.permutation(groups.max() + 1)[groups] % _FOLDS

    def landmarks_of(rows: Array) -> Landmarks | None:
        return Landmarks.of(dev[rows], groups[rows], strata[rows], classes, most)

    for fold in np.unique(folds):
        if (of_others := landmarks_of(known[folds[known] != fold])) is None:
            return None
        nearest[folds == fold] = of_others.nearest(dev[folds == fold], strata[folds == fold])
    of_dev = landmarks_of(known)
    return (of_dev, nearest) if of_dev else None
