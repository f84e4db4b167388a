"""An export's sketch of the rows that its models have seen. It tells their share in a file, but confirms no row.

Each row sets one bit, and then every bit is flipped with a chance of a quarter (randomised response). So whatever a
text's bit shows, that changes the odds that it was seen by a factor of 3 at most.
"""

import base64
import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from almen_runtime.arrays import Array
from almen_runtime.files.atomic import write_json
from almen_runtime.prediction.onnx_backend import sealed, sealed_record, undamaged
from tune_almen.store.ensembles import EnsembleFolder

FLIPPED = 0.25
ODDS = (1 - FLIPPED) / FLIPPED
_BITS_A_ROW, _LEAST_BITS = 8, 2**13


@dataclass(frozen=True, eq=False)
class Sketch:
    bits: Array
    has_train: bool

    @classmethod
    def of(cls, keys: Array, has_train: bool) -> Self:
        """The flips follow from all the keys together. So only someone who has all the other rows can undo them, and
        a second export has the same ones, which leaves nothing to average out."""
        keys = np.unique(keys).astype("<u8")
        bits = np.zeros(max(_LEAST_BITS, 2 ** (_BITS_A_ROW * len(keys)).bit_length()), bool)
        bits[keys % np.uint64(len(bits))] = True
        draws = np.frombuffer(hashlib.shake_256(keys.tobytes()).digest(len(bits)), np.uint8)
        return cls(bits ^ (draws < 256 * FLIPPED), has_train)

    def share_in(self, keys: Array) -> tuple[float, float]:
        """The share of these rows that it has seen, which chance can take below 0 or over 1, and its standard error."""
        places, times = np.unique(keys % np.uint64(len(self.bits)), return_counts=True)
        weights, by_chance = times / len(keys), float(self.bits.mean())
        lead = 1 - FLIPPED - by_chance
        variance = by_chance * (1 - by_chance) * float(weights @ weights)  # A seen row's bit varies a little less.
        return (float(weights @ self.bits[places]) - by_chance) / lead, variance**0.5 / lead

    def write(self, folder: EnsembleFolder) -> None:
        bits = base64.b64encode(np.packbits(self.bits).tobytes()).decode()
        write_json(folder.sketch_file, sealed({"has_train": self.has_train, "bits": bits}))

    @classmethod
    def read(cls, folder: EnsembleFolder) -> Self | None:
        """Older exports have none."""
        if not folder.sketch_file.exists():
            return None
        with undamaged(folder.sketch_file):
            stored = sealed_record(folder.sketch_file)
            packed = np.frombuffer(base64.b64decode(stored["bits"]), np.uint8)
            return cls(np.unpackbits(packed).astype(bool), stored["has_train"])
