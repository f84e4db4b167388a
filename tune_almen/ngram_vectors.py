"""N-gram vectors as a sparse matrix, to learn from. Prediction does without SciPy."""

import numpy as np
from scipy.sparse import csr_array, vstack

from almen_runtime.readout.base import Sequences
from almen_runtime.text.ngrams import Vocabulary


def ngram_vectors(vocabulary: Vocabulary, sequences: Sequences) -> csr_array:
    width = len(vocabulary.hashes) * (3 if len(sequences[0]) > 1 else 1)
    chunks = [
        csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=(size, width))
        for (rows, columns, values), size in vocabulary.entries(sequences)
    ]
    return vstack(chunks, format="csr")
