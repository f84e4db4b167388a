import numpy as np
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from tests.made_up_rows import as_kind, customers, drifting, messages


def values(rows, split, column):
    return set(rows[column].iloc[list(map(int, split.ids))])


@pytest.mark.parametrize("kind", ["classification", "regression", "multi-label", "multiple-choice", "tagging"])
def test_a_column_of_customers_is_found_for_every_kind(load, kind):
    rows = customers()
    task = load(as_kind(rows, kind), kind=kind, label="label")
    assert task.info.group_column == "customer_id"
    assert not values(rows, task.train, "customer_id") & values(rows, task.dev, "customer_id")
    assert len(np.unique(task.dev.groups)) == len(values(rows, task.dev, "customer_id"))


def test_the_choice_is_told_with_both_scores(load):
    (test,) = [each for each in load(customers()).checks.tests if each.is_used]
    assert test.random_score > 0.95 and test.score < 0.6
    assert any("'customer_id'" in line and f"{100 * test.score:.1f}" in line for line in load.said)


def test_a_signature_stands_for_a_missing_column(load):
    rows = customers()
    task = load(rows.drop(columns="customer_id"))
    assert not values(rows, task.train, "customer_id") & values(rows, task.dev, "customer_id")


def test_harmless_columns_are_tested_and_not_used(load):
    days = pd.date_range("2024-01-01", periods=400).strftime("%d %B %Y")
    task = load(messages(400).assign(user=np.arange(400) % 50, day=days))
    assert [(test.column, test.flatters) for test in task.checks.tests] == [("user", False), ("day", False)]
    assert task.dev.ids == load(messages(400)).dev.ids


def test_the_label_by_another_name_and_a_category_are_no_groups(load):
    rows = messages(600)
    fine = rows.label + " " + np.array(list("abcdefgh"))[np.arange(600) % 8]
    assert load(rows.assign(label=fine, label_id=pd.factorize(fine)[0] + 100)).checks.tests == []
    assert load(rows.assign(subtopic=fine)).checks.tests == []


@pytest.mark.parametrize("folds", [1, 5])
def test_a_named_group_is_kept_without_a_test_and_an_empty_cell_is_no_group(load, folds):
    rows = messages(200).assign(who=[f"Person {n % 20}" if n % 2 else "" for n in range(200)])
    task = load(rows, group="WHO", folds=folds)
    sides = task.folds if folds > 1 else np.isin(np.arange(200), list(map(int, task.dev.ids)))
    apart = rows.assign(side=sides).groupby("who").side.nunique()
    assert apart[""] > 1 == apart.drop("").max() and task.checks.tests == []


def test_an_empty_name_turns_the_finding_off(load):
    assert load(customers(), group="").checks.groups is None
    assert load(drifting(), time="").info.time_column is None


def test_a_tagger_of_one_type_is_split_by_group_and_keeps_its_dev(load):
    rows = as_kind(customers().assign(label="account"), "tagging")
    assert len(load(rows, group="customer_id").dev) >= 96
    assert len(load(rows[:300], rows[290:], group="").dev) == len(rows) - 290


def test_one_group_cannot_be_split(load):
    with pytest.raises(InputError, match="too few different groups"):
        load(messages(60).assign(who="a"), group="who")


@pytest.mark.parametrize("flags", [{}, {"time": "created"}])
def test_the_latest_rows_are_held_out(load, flags):
    rows = drifting()
    task = load(rows, **flags)
    assert max(values(rows, task.train, "created")) <= min(values(rows, task.dev, "created")) == task.checks.dev_from
    assert task.must_refit and len(task.dev) == 100


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y %H:%M",
        "%b %d, %Y",
        "%Y-%m-%dT%H:%M:%S+01:00",
        "%s",
        "%d.%m.%Y",
        "%m/%d/%y 03:05 PM",
        "%a %b %d 10:00:00 PDT %Y",
        "%d-%b-%y",
        "%Y年%m月%d日",
        "%a, %d %b %Y 10:00:00 -0700 (PDT)",
    ],
)
def test_dates_are_read_as_people_write_them(load, form):
    dates = [each.to_pydatetime() for each in pd.date_range("2023-11-01", periods=100)[::-1]]
    rows = messages(100).assign(at=[each.strftime(form) for each in dates])
    rows.loc[0, "at"] = ""
    assert load(rows, time="at").dev.ids == [str(row) for row in range(1, 21)]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ([f"{1 + n % 12}/{1 + n // 12}/2024" for n in range(100)], "the day or the month first"),
        ([f"2024-01-{1 + n % 28:02}" if n != 7 else "soon" for n in range(100)], "row 8: 'soon'"),
        (["2024-01-01"] * 100, "fewer than two different times"),
    ],
)
def test_dates_that_give_no_order_are_refused(load, dates, message):
    with pytest.raises(InputError, match=message):
        load(messages(100).assign(at=dates), time="at")


@pytest.mark.parametrize(
    "cells",
    [
        ["Heat (1995)", "Alien (1979)", "May (2002)"],
        ["2.3.12", "10.0.45.149", "2019-20"],
        ["1/2/1990", "2/1/1991", "3/1/1990"],
    ],
)
def test_a_column_that_nobody_named_stops_no_search(load, cells):
    assert load(messages(120).assign(other=cells * 40), label="label").info.time_column is None


def test_drift_is_found_among_cells_that_are_no_dates(load):
    rows = drifting()
    rows.loc[:5, "created"] = ["unknown", "soon", "", "", "", ""]
    assert load(rows).info.time_column == "created"


def test_customers_are_found_behind_many_other_ids(load):
    rows, random = customers(), np.random.default_rng(0)
    others = pd.DataFrame({f"shop{number}_id": random.integers(40, size=len(rows)) for number in range(6)})
    assert load(others.join(rows), label="label").info.group_column == "customer_id"


def test_folds_are_stretches_of_time(load):
    task = load(messages(100).assign(at=np.arange(100)[::-1]), time="at", folds=4)
    assert task.folds.tolist() == np.repeat([3, 2, 1, 0], 25).tolist()
