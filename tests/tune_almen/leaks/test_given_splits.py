import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from tests.made_up_rows import customers, messages
from tune_almen.quick.signal import Signal

SPLITS = ["train"] * 60 + ["Validation"] * 25 + ["TEST "] * 15


@pytest.mark.parametrize("name", ["split", "SemEval_set", "usage"])
def test_a_split_column_is_honoured(load, name):
    task = load(messages(100).assign(**{name: SPLITS}))
    assert [split.ids[0] for split in task.splits.values()] == ["0", "60", "85"]
    assert list(map(len, task.splits.values())) == [60, 25, 15] and task.info.split_column == name


@pytest.mark.parametrize(("name", "train", "test"), [("Usage", "Training", "PublicTest"), ("is_test", False, True)])
def test_other_ways_to_mark_test_rows(load, name, train, test):
    assert len(load(messages(100).assign(**{name: [train] * 80 + [test] * 20})).test) == 20


def test_with_only_train_and_test_dev_is_held_out(load):
    task = load(messages(100).assign(split=["train"] * 80 + ["test"] * 20))
    assert task.dev_is_held_out and max(map(int, task.train.ids + task.dev.ids)) < 80 == int(task.test.ids[0])


def test_a_given_file_wins_and_the_columns_rows_are_not_trained_on(load):
    task = load(messages(100).assign(split=SPLITS), test=messages(30, seed=1))
    assert list(map(len, task.splits.values())) == [60, 25, 30]


def test_an_empty_name_trains_on_all_and_a_label_is_no_split(load):
    assert load(messages(100).assign(split=SPLITS), split="", label="label").test is None
    assert load(messages(100).assign(label=["train", "test"] * 50)).info.labels == ("test", "train")


def test_a_cell_that_is_no_split_is_named(load):
    with pytest.raises(InputError, match=r"row 100 has 'extra' in the column 'split'.*--split"):
        load(messages(100).assign(split=[*SPLITS[:-1], "extra"]))


def test_given_rows_that_repeat_an_earlier_split_are_marked(load):
    rows = messages(400)
    resent = rows.assign(text="Hello again, " + rows.text + ".")
    task = load(rows[:200], resent[170:270], pd.concat([resent[:10], rows[260:300]]))
    assert task.dev.overlaps.tolist() == [True] * 30 + [False] * 70
    assert task.test.overlaps.tolist() == [True] * 20 + [False] * 30
    assert task.checks.overlaps == {"dev": 30, "test": 20}


def test_test_labels_take_no_part(load):
    rows = messages(300)
    test = rows[150:].assign(text=lambda each: each.text.str.replace(r"^\w+", "zzz", regex=True))
    one, other = (load(rows[:200], test=test.assign(label=labels)) for labels in (test.label, "billing"))
    assert one.dev.ids == other.dev.ids and np.array_equal(one.test.fresh_rows, other.test.fresh_rows)


def test_a_dev_that_is_train_again_is_replaced(load):
    task = load(messages(200), messages(200))
    assert task.checks.dev_replaced and not set(task.dev.texts) & set(task.train.texts)


def test_given_rows_of_known_customers_are_marked(load):
    rows = customers()
    is_new = rows.customer_id.str.endswith(("0", "1"))
    test = pd.concat([rows[is_new], rows[~is_new][:40]])
    assert load(rows[~is_new][40:], test=test).test.fresh_rows.tolist() == list(range(is_new.sum()))


def test_texts_that_cross_folds_with_their_customers_overlap(load):
    rows = messages(200).assign(customer=np.arange(200) // 5)
    resent = rows[::5].assign(customer=lambda rows: (rows.customer + 1) % 40)
    task = load(pd.concat([rows, resent], ignore_index=True), group="customer", folds=4)
    crosses = pd.Series(task.folds).groupby(task.dev.repeat_keys).transform("nunique") > 1
    assert task.dev is task.train and task.dev.overlaps.tolist() == crosses.tolist()
    assert task.checks.overlaps == {"dev": crosses.sum()} and crosses.any()


def test_a_signature_is_no_signal_among_new_customers(load):
    random, who = np.random.default_rng(0), np.arange(400) // 10
    names = np.array(["".join(random.choice(list("abcdefghijklmnop"), 8)) for _ in range(40)])
    rows = messages(400).assign(customer=who, label=random.choice(["x", "y"], 40)[who])
    rows["text"] += " " + names[who]
    assert Signal(load(rows, group="")).is_found
    assert not Signal(load(rows, group="customer")).is_found
