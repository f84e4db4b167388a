import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.arrays import length_groups


@given(st.lists(st.integers(1, 100), min_size=1, max_size=8).map(sorted), st.integers(0, 300))
def test_no_other_cut_into_groups_is_cheaper(lengths, overhead):
    def price(edges):
        return sum(overhead + (end - start) * lengths[end - 1] for start, end in itertools.pairwise(edges))

    groups = length_groups(np.array(lengths), lambda width: width, overhead)
    assert [length for group in groups for length in lengths[group]] == lengths
    inner = range(1, len(lengths))
    cuts = (cut for count in range(len(lengths)) for cut in itertools.combinations(inner, count))
    assert price([0, *(group.stop for group in groups)]) == min(price([0, *cut, len(lengths)]) for cut in cuts)
