"""How the rows of a run that starts from another are split."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from search_spaces.schema import Data
from tests.made_up_rows import as_kind, customers, drifting, messages
from tune_almen.data.ancestry import Ancestry
from tune_almen.data.loading import load_task
from tune_almen.leaks.sides import Sides
from tune_almen.store.inheritance import Inheritance

OLD, NEW = messages(300), messages(100, seed=1)


def load(rows, old=None, dev=None, test=None, said=None, found=(), **data):
    ancestry = None
    if old is not None:
        record = Inheritance("old", "", old.info, old.fold_count, len(old.train), "", True, True, {}, [])
        ancestry = Ancestry(replace(record, found_columns={role: data[role] for role in found}), Sides.of_task(old))
    tables, notify = {"train": rows, "dev": dev, "test": test}, ([] if said is None else said).append
    return load_task(None, Data(**data), tables=tables, ancestry=ancestry, notify=notify)


def texts(split):
    return {row[0] for row in split.choices or split.texts}


def scored(split):
    return texts(split.take(split.fresh_rows))


def frame(split, info):
    return pd.DataFrame({"text": [text for (text,) in split.texts], "label": np.array(info.labels)[split.labels]})


@pytest.mark.parametrize("kind", ["classification", "regression", "multi-label", "multiple-choice", "tagging"])
def test_old_rows_keep_their_side_in_any_order(kind):
    old = load(as_kind(OLD, kind), kind=kind)
    new = load(as_kind(pd.concat([NEW, OLD]).sample(frac=1, random_state=0, ignore_index=True), kind), old, seed=7)
    assert texts(old.train) < texts(new.train) and texts(old.dev) < scored(new.dev)
    assert len(new.dev) == len(old.dev) + 20
    assert new.is_new.sum() == 80


def test_near_repeats_follow_the_old_rows_even_where_those_are_gone():
    old = load(OLD)
    train, dev = (frame(split, old.info) for split in (old.train, old.dev))
    of_train, of_dev = (rows[:30].assign(text=rows.text[:30] + " thanks") for rows in (train, dev))
    new = load(pd.concat([train[30:], dev[30:], of_train, of_dev]), old)
    assert set(of_train.text) <= texts(new.train) and set(of_dev.text) <= scored(new.dev)


def test_a_customer_stays_on_one_side():
    rows = customers()
    old = load(rows[:360], group="customer_id")
    new = load(rows, old, group="customer_id")
    assert set(old.train.group_keys) <= set(new.train.group_keys)
    assert set(old.dev.group_keys) <= set(new.dev.group_keys)
    assert set(new.train.group_keys).isdisjoint(new.dev.group_keys)


def test_by_time_dev_is_the_latest_rows():
    rows = drifting().sort_values("created", ignore_index=True)
    old = load(rows[:420], time="created")
    new, date = load(rows, old, time="created"), dict(zip(rows.text, rows.created, strict=True))
    assert texts(old.train) < texts(new.train) and len(new.dev) == 100
    assert max(map(date.get, texts(new.train))) <= min(map(date.get, texts(new.dev)))


def test_by_time_suggested_rows_go_by_their_date_and_are_not_scored(tmp_path):
    rows = drifting().sort_values("created", ignore_index=True)
    rows[:420].to_csv(tmp_path / "old.csv", index=False)
    rows.loc[480:, "created"] = "2024-02-01"
    rows[420:].assign(model_guess="billing").to_csv(tmp_path / "next.csv", index=False)
    old = load(rows[:420], time="created")
    new = load([tmp_path / "old.csv", tmp_path / "next.csv"], old, time="created")
    assert texts(new.train) == texts(old.train) | set(rows.text[480:])
    assert scored(new.dev) == texts(old.dev) and new.checks.overlaps == {"dev": 60}
    assert new.is_new.sum() == 20


def test_by_time_new_rows_from_before_the_old_train_rows_are_not_dev():
    rows = drifting().sort_values("created", ignore_index=True)
    rows.loc[499, "label"] = "a late class"
    old = load(rows[80:], time="created")
    assert rows.text[499] in texts(old.train)
    assert texts(load(rows, old, time="created").dev) == texts(old.dev)


def test_a_column_that_the_old_run_found_is_read_as_it_was_then():
    rows = customers()
    rows.loc[::3, "customer_id"] = "guest"
    old, named = load(rows[:360]), {"group": "customer_id"}
    assert "guest" not in load(rows, old, found=["group"], **named).train.group_keys
    assert any("guest" in split.group_keys for split in load(rows, old, **named).splits.values())

    rows = drifting().sort_values("created", ignore_index=True)
    rows.loc[7, "created"] = "pending"
    old = load(rows[:420])
    assert rows.text[7] in texts(load(rows, old, found=["time"], time="created").train)
    with pytest.raises(InputError, match="is no date"):
        load(rows, old, time="created")


def test_folds_are_kept_and_the_first_can_become_dev():
    old, rows = load(OLD, folds=3), pd.concat([NEW, OLD])
    new = load(rows, old)
    assert new.folds[len(NEW) :].tolist() == old.folds.tolist()
    assert np.bincount(new.folds[: len(NEW)]).min() >= 30
    plain = load(rows, old, folds=1)
    assert texts(plain.dev) - set(NEW.text) == texts(old.train.take(np.flatnonzero(old.folds == 0)))


@pytest.mark.parametrize(("old_folds", "folds"), [(1, 3), (3, 4)])
def test_other_folds_rule_out_the_old_weights(old_folds, folds):
    said = []
    new = load(OLD, load(OLD, folds=old_folds), folds=folds, said=said)
    assert new.is_new is None and new.fold_count == folds
    assert any("weights are not used" in line for line in said)


def test_without_rows_to_hold_out_the_split_is_new():
    old = load(OLD, dev=NEW)
    new = load(pd.concat([OLD, messages(10, seed=2)]), old)
    assert new.is_new is None and len(new.dev) == 62


def test_given_rows_that_the_old_run_has_seen_are_not_scored():
    old, fresh = load(OLD), messages(80, seed=2)
    train, dev = (frame(split, old.info) for split in (old.train, old.dev))
    given = {
        "dev": pd.concat([train[:20], dev[:30], fresh[:40]]),
        "test": pd.concat([train[20:40], dev[30:], fresh[40:]]),
    }
    said = []
    new = load(NEW, old, **given, said=said)
    assert scored(new.dev) == {*dev.text[:30], *fresh.text[:40]}
    assert scored(new.test) == set(fresh.text[40:])
    assert new.checks.overlaps == {"dev": 20, "test": 50}
    assert any("--train OLD NEW" in line for line in said)


@pytest.mark.parametrize("folds", [1, 3])
def test_suggested_rows_are_not_scored_unless_their_class_is_new(folds, tmp_path):
    OLD.to_csv(tmp_path / "old.csv", index=False)
    suggested = NEW.assign(model_guess="billing", label=["refund"] * 20 + [""] * 10 + list(NEW.label[30:]))
    suggested.to_csv(tmp_path / "next.csv", index=False)
    old = load(OLD, folds=folds)
    new = load([tmp_path / "old.csv", tmp_path / "next.csv"], old)
    assert set(NEW.text[30:]) <= texts(new.train)
    assert set() < scored(new.dev) - texts(old.dev) <= set(NEW.text[:20])


def test_a_corrected_label_makes_a_row_new():
    old = load(OLD)
    corrected = OLD.assign(label=OLD.label.mask(OLD.text.isin(sorted(texts(old.train))[:7]), "a new class"))
    assert load(corrected, old).is_new.sum() == 7


def test_the_metric_stays_while_it_can():
    pair = OLD[OLD.label != "account"]
    old = load(pair)
    lopsided = pd.concat([pair, messages(400, seed=3).query("label == 'billing'")])
    assert (old.info.metric, load(lopsided).info.metric, load(lopsided, old).info.metric) == (
        "accuracy",
        "f1",
        "accuracy",
    )
    assert load(OLD, load(lopsided)).info.metric == "macro-f1"
    kept = load(pd.concat([pair, messages(900, seed=4).query("label == 'delivery'")]), load(lopsided)).info
    assert (kept.metric, kept.labels[kept.positive]) == ("f1", "delivery")


def test_another_task_is_refused():
    rows = OLD.assign(price=np.arange(len(OLD)) % 7)
    with pytest.raises(InputError, match="its features are none, and those of these rows are 'price'"):
        load(rows, load(OLD), features=["price"])
    with pytest.raises(InputError, match="it is classification, and these rows are regression"):
        load(as_kind(OLD, "regression"), load(OLD), kind="regression")
