import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tune_almen.data.sampling import balanced_weights, sample_rows

OFFICIAL = np.array([0] * 11_546 + [1] * 1_454)


def test_the_published_undersampling():
    rows = sample_rows(OFFICIAL, "under", 1, under_ratio=1.0633)
    assert np.bincount(OFFICIAL[rows]).tolist() == [1_546, 1_454]
    assert len(set(rows)) == len(rows)
    assert set(rows) != set(sample_rows(OFFICIAL, "under", 2, under_ratio=1.0633))


def test_the_published_oversampling_is_eight_whole_copies():
    assert np.bincount(sample_rows(OFFICIAL, "over", 1, over_ratio=1.00745)).tolist() == [1] * 11_546 + [8] * 1_454


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60).map(np.array), st.integers(0, 99))
def test_classes_come_out_even_and_oversampling_loses_no_row(labels, seed):
    counts = np.unique(labels, return_counts=True)[1]
    for sampling, size in (("under", counts.min()), ("over", counts.max())):
        rows = sample_rows(labels, sampling, seed)
        assert np.unique(labels[rows], return_counts=True)[1].tolist() == [size] * len(counts)
    assert set(rows) == set(sample_rows(labels, "none", seed)) == set(range(len(labels)))


def test_a_ratio_never_copies_when_undersampling_nor_drops_when_oversampling():
    labels = np.array([0] * 20 + [1] * 6 + [2] * 4)
    assert np.bincount(labels[sample_rows(labels, "under", 0, under_ratio=2)]).tolist() == [8, 6, 4]
    assert np.bincount(labels[sample_rows(labels, "over", 0, over_ratio=0.25)]).tolist() == [20, 6, 5]


def test_balanced_weights_give_each_class_the_same_total():
    assert balanced_weights(np.array([0, 0, 0, 2]), 3) == pytest.approx((2 / 3, 1, 2))


def test_hard_sampling_keeps_the_hardest_and_draws_a_third():
    labels, hardness = np.array([0] * 100 + [1] * 10), np.arange(110.0)
    one, other = (sample_rows(labels, "hard", seed, under_ratio=3, hardness=hardness) for seed in (1, 2))
    assert len(set(one)) == len(one) == len(sample_rows(labels, "under", 1, under_ratio=3)) == 40
    assert set(range(80, 110)) <= set(one) & set(other) and set(one) != set(other) and one[0] < 70
