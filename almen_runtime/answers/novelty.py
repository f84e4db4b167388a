"""How unlike train a row is, and whether a whole file has drifted.

A row's vector is compared with landmarks, each of which is the mean of the vectors of several known rows.
"""

import io
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..arrays import Array, unit_rows
from ..rows.split import Split
from ..text.ngrams import hashed_words

LANDMARKS = "landmarks.npy"
LEAST_ROWS_TO_DRIFT = 20
FAR_SHARE = 0.05
"""A row is far from train if no more than this share of dev is as far."""
_LEAST_DRIFT = 0.1
"""The share of far rows that is worth a warning, however many rows show it."""
_FALSE_ALARMS = 1e-3
_WORD_BUCKETS, _CHARACTERS = 1024, 1000


def word_vectors(rows: Split) -> Array:
    """For an ensemble in which no probe has weight. They take next to no time beside any member."""
    options = rows.choices or [()] * len(rows)
    parts = (texts + own for texts, own in zip(rows.texts, options, strict=True))
    return hashed_words([" ".join(text[:_CHARACTERS] for text in each) for each in parts], _WORD_BUCKETS)


def likeness(vectors: Array, landmarks: Array) -> Array:
    """The cosine of each vector with each landmark."""
    return unit_rows(vectors.astype(np.float32)) @ landmarks.T


@dataclass(frozen=True)
class NoveltyScale:
    """From dev rows, each measured against landmarks that it had no part in."""

    member: str | None
    """The probe that gives the vectors, or None for `word_vectors`."""
    usual: float
    """The median cosine with the nearest landmark."""
    spread: float
    far: float
    """The novelty that `FAR_SHARE` of the rows exceed."""
    rows: float
    """How many independent ones there were."""
    checksum: int
    """Of the file of landmarks."""

    def __post_init__(self) -> None:
        if self.spread <= 0 or self.rows <= 0:
            raise ValueError("its spread and its rows must be above 0")

    def novelty(self, nearest: Array) -> Array:
        """In standard deviations of dev: 0 for a usual row, and more for one that is less like train."""
        return (self.usual - nearest.astype(float)) / self.spread

    def drift(self, novelty: Array) -> "Drift":
        return Drift.of(self, int((novelty > self.far).sum()), len(novelty))


@dataclass(frozen=True)
class Drift:
    rows: int
    far_share: float
    """Of those rows. In rows like dev it is `FAR_SHARE`."""
    has_drifted: bool

    @classmethod
    def of(cls, scale: NoveltyScale, far_rows: int, rows: int) -> Self:
        """By Chernoff's bound, against the largest share that so few dev rows could have hidden."""
        share, usual = far_rows / rows, FAR_SHARE + 3 * math.sqrt(FAR_SHARE * (1 - FAR_SHARE) / scale.rows)
        if rows < LEAST_ROWS_TO_DRIFT or share <= max(usual, _LEAST_DRIFT):
            return cls(rows, share, False)
        pairs = ((share, usual), (1 - share, 1 - usual))
        divergence = sum(found * math.log(found / expected) for found, expected in pairs if found)
        return cls(rows, share, rows * divergence > -math.log(_FALSE_ALARMS))

    def warnings(self) -> list[str]:
        message = (
            f"Warning: these rows have drifted from train. {self.far_share:.0%} of them are far from it, against "
            f"{FAR_SHARE:.0%} in dev, so scores and promises from dev may not hold. Label some of those with the "
            "highest novelty, and train again."
        )
        return [message] if self.has_drifted else []


@dataclass(frozen=True, eq=False)
class Novelty:
    scale: NoveltyScale
    landmarks: Array

    @classmethod
    def read(cls, scale: NoveltyScale, path: Path) -> Self:
        stored = path.read_bytes()
        if zlib.crc32(stored) != scale.checksum:
            raise ValueError("it is not as the fit wrote it")
        landmarks = np.load(io.BytesIO(stored)).astype(np.float32)
        if scale.member is None and landmarks.shape[1] != _WORD_BUCKETS:
            raise ValueError("its landmarks are of a probe, and the ensemble names none")
        return cls(scale, landmarks)

    def of(self, vectors: Array) -> Array:
        return self.scale.novelty(likeness(vectors, self.landmarks).max(axis=1))


def landmarks_file(landmarks: Array) -> bytes:
    np.save(stored := io.BytesIO(), landmarks.astype("<f2"))
    return stored.getvalue()
