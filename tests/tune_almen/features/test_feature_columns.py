import shlex

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from almen_runtime.errors import InputError
from almen_runtime.rows.task_info import TaskInfo
from search_spaces.schema import Data
from tests.made_up_rows import customers, messages
from tests.seams.kind_rows import write
from tests.tune_almen.features.tickets import FEATURES, tickets
from tune_almen.data.loading import load_task
from tune_almen.features.learning import learnt_feature
from tune_almen.leaks.resent_rows import as_compared
from tune_almen.leaks.sides import Sides


def said(load, start):
    return [line for line in load.said if line.startswith(start)]


@pytest.mark.parametrize(
    ("cells", "facts"),
    [
        (["1.200,50", "30", "1.200", "n/a"], {"type": "number", "decimal_comma": True}),
        (["3 days", "10 days", "1 day"], {"type": "number", "unit": "days"}),
        (["0", "1", ""], {"type": "boolean"}),
        (["13/01/2024", "01/02/2024"], {"type": "date", "day_first": True}),
        (["01/13/2024", "01/02/2024"], {"type": "date", "day_first": False}),
        (["10001", *["02134"] * 5], {"type": "category", "categories": ("02134",)}),
        (["New York", "new york"] * 3 + ["Rome"] * 7, {"type": "category", "categories": ("rome", "new york")}),
        (["My card is lost", "No refund yet", ""], {"type": "text"}),
    ],
)
def test_a_column_is_known_by_its_cells(cells, facts):
    feature = learnt_feature("column", cells)
    assert {key: getattr(feature, key) for key in facts} == facts


def test_a_category_of_few_people_is_not_stored():
    cells, groups = ["ann@example.org"] * 9 + ["pro"] * 5, np.array([0] * 9 + [1, 2, 3, 4, 5])
    assert learnt_feature("column", cells, groups).categories == ("pro",)


def test_what_is_learnt_comes_from_train_alone_and_goes_through_json(load):
    task = load(tickets(120), features=FEATURES, label="label")
    assert [feature.type for feature in task.info.features] == ["category", "number", "boolean", "date", "text"]
    amounts = [float(cells[1].strip("$").replace(",", "")) for cells in task.train.features]
    assert task.info.features[1].quantiles == tuple(np.quantile(amounts, np.linspace(0, 1, 21), method="nearest"))
    assert TaskInfo.from_json(task.info.to_json()) == task.info


def test_unused_columns_are_measured_and_offered_but_not_used(load):
    rows = tickets(300)[["text", "plan", "amount", "label"]].rename(columns={"amount": "it's $"})
    task = load(rows)
    (offer,) = said(load, "Features")
    assert shlex.split(offer.partition("add: ")[2]) == ["--features", "plan", "it's $"]
    assert task.info.features == ()
    assert task.train.fingerprint == load(rows[["text", "label"]]).train.fingerprint
    load(rows, features="")
    assert len(said(load, "Features")) == 1
    load(tickets(300)[["text", "vip", "label"]])
    assert said(load, "Features")[1].endswith("would add nothing to a quick model.")


def test_auto_leaves_out_what_would_not_hold_and_says_so(load):
    rows = tickets(200)
    rows = rows.assign(
        id=range(200),
        ref=[f"T-{7919 * row}" for row in range(200)],
        number=range(1000, 1200),
        userId=[row % 50 for row in range(200)],
        team=[f"t{row % 40}" for row in range(200)],
        split=["train"] * 150 + ["dev"] * 50,
        queue=rows.label.map({"high": "red", "low": "green"}),
        note=None,
    )
    assert load(rows, features="auto", group="team").info.feature_columns == tuple(FEATURES)
    assert said(load, "Left out of the features")[0].startswith(
        "Left out of the features: 'id' (the id); 'ref', 'number', 'userId' (an id); 'team' (the group); "
        "'split' (the split); 'queue' (gives the label away); 'note' (empty)."
    )


def test_auto_leaves_out_a_group_that_is_found(load):
    rows = customers().rename(columns={"customer_id": "sender"})
    rows.loc[::5, "label"] = np.roll(rows.label[::5], 1)
    info = load(rows, features="auto").info
    assert (info.group_column, info.feature_columns) == ("sender", ())


def test_customers_are_kept_together_where_only_their_columns_betray_them(load):
    random, rows = np.random.default_rng(0), messages(480)
    traits = ["age", "height", "income", "tenure", "spend"]
    people = pd.DataFrame(random.random((60, 5)), columns=traits).assign(label=random.choice(["x", "y"], 60))
    rows = people.sample(480, replace=True, random_state=0).reset_index(names="customer").assign(text=rows.text)
    rows.loc[::6, "label"] = np.roll(rows.label[::6], 1)
    assert load(rows, features=traits).info.group_column == "customer"
    assert load(rows, features="").info.group_column is None


LEAKS = {
    "a code": lambda rows: rows.label.map({"high": "P1", "low": "P3"}),
    "an amount": lambda rows: (rows.label == "high") * 100 + np.arange(len(rows)) / 10,
    "filled late": lambda rows: rows.label.where(np.arange(len(rows)) % 2 == 0),
    "filled for one class": lambda rows: rows.opened.where(rows.label == "high"),
    "a tag": lambda rows: "[" + rows.label + "] " + rows.title,
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_feature_that_gives_the_label_away_is_refused_unless_it_is_meant(load, leak):
    rows = tickets(200).assign(extra=LEAKS[leak])
    with pytest.raises(InputError, match=r"'extra' .* gives the label away.*--allow-label-in-text"):
        load(rows, features=["plan", "extra"])
    assert load(rows, features=["extra"], allow_label_in_text=True).info.feature_columns == ("extra",)


def test_a_column_that_settles_one_class_is_left_out(load):
    rows = messages(200).assign(refunded=lambda rows: rows.label == "billing")
    assert load(rows, features="auto").info.feature_columns == ()
    rows = tickets(200).assign(label=lambda rows: rows[["label", "vip"]].to_numpy().tolist())
    assert load(rows.drop(columns="title"), label="label", features="auto").info.feature_columns == (
        "plan",
        "amount",
        "opened",
    )


def test_a_number_that_gives_a_numeric_label_away_is_refused(load):
    prices = np.random.default_rng(0).lognormal(5, 1, 200)
    rows = messages(200).assign(
        label=prices, tax=0.2 * prices, size=prices * np.random.default_rng(1).lognormal(0, 0.3, 200)
    )
    assert load(rows, features="auto").info.feature_columns == ("size",)


def test_one_text_with_other_features_is_another_row_but_stays_on_its_side(load):
    once = tickets(100)
    twice = pd.concat([once, tickets(100, seed=1).assign(text=once.text)], ignore_index=True)
    task = load(twice, features=["plan", "amount"])
    assert task.checks.conflicts == 0 < load(twice, features="").checks.conflicts
    assert not set(task.train.texts) & set(task.dev.texts)
    dev = pd.concat([once[:10], tickets(100, seed=2).assign(text=once.text)[:50]])
    assert load(twice, dev, features=["plan", "amount"]).checks.overlaps == {"dev": 10}
    redated = dev.assign(opened="2031-01-01")
    assert load(twice, redated, features=["plan", "amount", "opened"]).checks.overlaps == {"dev": 10}


@pytest.mark.parametrize("change", [{"opened": "2031-01-01"}, {"amount": "$1.23"}])
def test_a_resent_row_overlaps_where_train_does_not_show_that_features_matter(load, change):
    rows = tickets(160)
    task = load(rows[:120], test=pd.concat([rows[:15].assign(**change), rows[120:]]), features="auto")
    assert set(change) < set(task.info.feature_columns)
    assert task.test.overlaps[:15].all() and not task.test.overlaps[15:].any()
    repeated = Sides.of_task(task).seen.repeated_by(as_compared(task.test, task.info))
    assert repeated.tolist() == task.test.overlaps.tolist()


@pytest.mark.parametrize(("column", "form"), [("customer", "{}"), ("email", "user{}@example.org")])
def test_customers_are_a_feature_only_if_they_are_named(load, column, form):
    random, rows = np.random.default_rng(0), messages(360)
    who = np.arange(360) % 30
    rows = rows.assign(label=np.where((who % 2 == 0) == (random.random(360) < 0.75), "x", "y"))
    rows = rows.assign(**{column: list(map(form.format, who))}, amount=random.integers(100, 140, 360))
    assert load(rows, features="auto").info.feature_columns == ("amount",)
    assert f"'{column}' (repeats like a group)" in said(load, "Left out of the features")[0]
    load(rows)
    assert column not in said(load, "Features")[-1]
    assert load(rows, features=[column]).info.feature_columns == (column,)


def test_a_stored_run_keeps_the_columns_that_its_test_file_left_it(load):
    rows = tickets(160)
    task = load(rows[:120], test=rows[120:].drop(columns="plan"), features="auto")
    again = load_task(None, Data(features="auto"), tables={"train": rows[:120]}, stored=task.info, notify=print)
    assert "plan" not in again.info.feature_columns
    assert (again.train.fingerprint, again.dev.fingerprint) == (task.train.fingerprint, task.dev.fingerprint)


def test_wrong_columns_are_named(load, tmp_path):
    rows = tickets(60)
    with pytest.raises(ValidationError, match="--features"):
        Data(text=["text", "title", "plan"])
    with pytest.raises(InputError, match=r"no column 'pln'.*Check --features"):
        load(rows, features=["pln"])
    with pytest.raises(InputError, match="lacks 'plan', which the models read"):
        load(rows, test=rows.drop(columns="plan"), features=["plan"])
    with pytest.raises(InputError, match="named twice, in --features and --label"):
        load(rows, features=["label"], label="label")
    with pytest.raises(InputError, match="--features is for a label of a whole row"):
        load(write(tmp_path / "tags.jsonl", "tagging", 60).assign(plan=rows.plan), features=["plan"])
    assert load(rows, features=["opened"], time="opened").info.feature_columns == ("opened",)
