"""A probe's vectors by a hash of their tokens, so that a run that starts from this one encodes only its new rows."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from almen_runtime.readout.encoded import Encoded

_LARGEST = float(np.finfo(np.float16).max)


class KnownVectors:
    """`encoder` is the digest of its weights. The `old` file is only a saving, so damage to it just costs time."""

    def __init__(self, encoder: str, old: Path | None = None) -> None:
        self._encoder = encoder.encode()
        self._old: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        if old is not None:
            with suppress(OSError, KeyError, pa.ArrowException):
                table = pq.read_table(old, page_checksum_verification=True)
                self._old = dict(zip(table["key"].to_pylist(), table["vector"].to_pylist(), strict=True))

    def of(self, rows: Encoded, compute: Callable[[Encoded], np.ndarray]) -> np.ndarray:
        """Words and windows have too many vectors to keep."""
        if rows.outputs.level != "sequence" or (rows.answers_a_row != rows.outputs_a_row).any():
            return compute(rows)
        keys = [self._key(rows, start, end) for start, end in pairwise(rows.sequence_starts.tolist())]
        found = [np.frombuffer(self._old[key], "<f2") if key in self._old else None for key in keys]
        lacking = np.flatnonzero(np.logical_or.reduceat([each is None for each in found], rows.row_starts[:-1]))
        if len(lacking):
            for sequence, vector in zip(rows.sequences_of(lacking), compute(rows.take(lacking)), strict=True):
                found[sequence] = vector
        vectors = np.array(found, np.float32)
        halves = vectors.clip(-_LARGEST, _LARGEST).astype("<f2")
        self._used |= {key: vector.tobytes() for key, vector in zip(keys, halves, strict=True)}
        return vectors

    def _key(self, rows: Encoded, start: int, end: int) -> bytes:
        types = b"" if rows.type_ids is None else rows.type_ids[start:end].tobytes()
        return hashlib.blake2b(self._encoder + rows.token_ids[start:end].tobytes() + types, digest_size=12).digest()

    def save(self, path: Path) -> None:
        if self._used:
            table = pa.table({"key": list(self._used), "vector": pa.array(self._used.values(), pa.large_binary())})
            pq.write_table(table, path, use_dictionary=False, write_statistics=False, write_page_checksum=True)
