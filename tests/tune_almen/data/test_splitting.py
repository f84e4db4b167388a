import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from almen_runtime.rows.split import Split
from tune_almen.data.splitting import default_dev_share, hold_out, subset


def split_of(texts, labels):
    return Split([str(n) for n in range(len(texts))], texts, None, np.array(labels))


@given(
    st.lists(st.tuples(st.integers(0, 15), st.integers(0, 3)), max_size=60), st.floats(0.01, 0.99), st.integers(0, 9)
)
def test_the_hold_out_loses_no_row_parts_no_repeats_and_leaves_train_every_class(rows, share, seed):
    rows = [*rows, (98, 0), (99, 0)]
    whole = split_of(
        [(f"Text {n}" if row % 2 else f"text  {n}",) for row, (n, _) in enumerate(rows)], [y for _, y in rows]
    )
    train, dev = hold_out(whole, share, seed, "train.csv", keep_classes=True)
    assert sorted(train.ids + dev.ids) == sorted(whole.ids)
    assert len(dev) > 0
    assert not {rows[int(id_)][0] for id_ in train.ids} & {rows[int(id_)][0] for id_ in dev.ids}
    assert set(train.labels) == set(whole.labels)


def test_each_class_gives_its_share_and_a_rare_one_a_row():
    whole = split_of([(str(n),) for n in range(1002)], [0] * 800 + [1] * 200 + [2] * 2)
    assert np.bincount(hold_out(whole, 0.1, 0, "", keep_classes=True)[1].labels).tolist() == [80, 20, 1]


@pytest.mark.parametrize("hypothesis", [lambda n: f"own {n}", lambda n: f"stock {n % 3}"])
def test_pairs_with_one_premise_stay_together(hypothesis):
    whole = split_of([(f"premise {n // 3}", hypothesis(n)) for n in range(300)], [0, 1, 2] * 100)
    train, dev = hold_out(whole, 0.2, 0, "", keep_classes=True)
    assert np.bincount(dev.labels).tolist() == [20, 20, 20]
    assert not {texts[0] for texts in train.texts} & {texts[0] for texts in dev.texts}


def test_a_question_that_every_row_asks_does_not_bind_them():
    options = [(f"a {n // 2}", f"b {n // 2}")[:: 1 if n % 2 else -1] for n in range(200)]
    whole = Split([str(n) for n in range(200)], [("Which is true?",)] * 200, options, np.array([0, 1] * 100))
    train, dev = hold_out(whole, 0.2, 0, "", keep_classes=False)
    assert len(dev) == 40
    assert not set(map(frozenset, train.choices)) & set(map(frozenset, dev.choices))


@given(st.lists(st.integers(0, 3), min_size=4, max_size=80), st.integers(4, 90))
def test_a_subset_has_the_size_the_order_and_every_class(labels, size):
    part = subset(split_of([("",)] * len(labels), labels), size, [0], stratified=True)
    assert len(part) == min(size, len(labels))
    assert part.ids == sorted(set(part.ids), key=int)
    assert set(part.labels) == set(labels)


def test_the_default_dev_size():
    sizes = [round(rows * default_dev_share(rows)) for rows in (500, 8_000, 13_000, 1_000_000)]
    assert sizes == [100, 1_000, 1_300, 5_000]
