"""Whether a task's texts are so long that it matters which part of them a model reads."""

import numpy as np

from almen_runtime.features.written import text_alone
from almen_runtime.readout.kinds import readout_of
from tune_almen.task import Task

BYTES_A_TOKEN = 4
"""Bytes of UTF-8 follow tokens across scripts better than characters do."""
LONG_BYTES = 128 * BYTES_A_TOKEN
_LONG_SHARE = 0.1
_SAMPLE_ROWS = 2000


def has_long_texts(task: Task, longer_than: int = LONG_BYTES) -> bool:
    """Never for a task whose texts are read whole in any case."""
    readout = readout_of(task.info)
    if readout.reads_whole_text:
        return False
    sample = task.train.take(np.random.default_rng(0).permutation(len(task.train))[:_SAMPLE_ROWS])
    sample = text_alone(task.info.features, sample)
    longest = [max(len("".join(parts).encode(errors="replace")) for parts in row) for row in readout.sequences(sample)]
    return bool(np.mean(np.array(longest) > longer_than) >= _LONG_SHARE)
