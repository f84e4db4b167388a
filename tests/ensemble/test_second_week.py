"""Suggesting rows, training on them too, and comparing the two models, with real quick members of every kind."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest

import almen
from almen_runtime.rows.split import Split
from ensemble import evaluate, suggest
from ensemble.fit import fit
from ensemble.suggestion import shortlist
from ensemble.suggestion.selection import most_useful
from reports.report_data import ReportData
from reports.sections.learning_curve import learning_curve_blocks
from tests.made_up_rows import as_kind, messages
from tests.searches import ROOT, thorough
from tune_almen.search import search
from tune_almen.store.run import Run

OTHER_KINDS = ("multiple-choice", "multi-label", "regression", "tagging")
KINDS = ["classification", *(pytest.param(kind, marks=thorough) for kind in OTHER_KINDS)]
RELEASE = ROOT / "tests" / "fixtures" / "release-6f92c68"


def quiet(_):
    pass


def trained(train, out, **options):
    space = {"probes": [], "search": {"quick_members": True}}
    fit(search(space, train=train, out=out, notify=quiet, **options), method="best", repeats=1, notify=quiet)
    return almen.load(out, notify=quiet)


def rows_of(kind, count, seed):
    return as_kind(messages(count, seed), kind).assign(id=[str(row) for row in range(count)])


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """For a kind: a folder, the first model, the rows that it suggested, and the model that learnt most of those."""

    @cache
    def weeks(kind):
        folder, pool = tmp_path_factory.mktemp(kind), rows_of(kind, 400, 1)
        rows_of(kind, 90, 0).to_json(folder / "old.jsonl", orient="records", lines=True)
        old = trained(folder / "old.jsonl", folder / "old")
        chosen = old.suggest(pool.drop(columns="label"), 200, out=folder / "next.csv")
        sheet = pd.read_csv(folder / "next.csv", dtype=str, keep_default_na=False)
        sheet.loc[:189, "label"] = [json.dumps(each).strip('"') for each in pool.label[chosen.index[:190]]]
        sheet.to_csv(folder / "next.csv", index=False)
        return folder, old, chosen, trained([folder / "old.jsonl", folder / "next.csv"], folder / "new")

    return weeks


@pytest.mark.parametrize("kind", KINDS)
def test_the_filled_in_rows_go_back_and_the_comparison_is_on_rows_that_neither_has_seen(weeks, kind):
    folder, old, chosen, new = weeks(kind)
    inputs = list(rows_of(kind, 1, 0).columns.drop("label"))
    assert list(chosen.columns) == [*inputs, "model_guess", "model_doubt", "label"] and set(chosen.label) == {""}
    assert list(chosen.model_guess) == list(old.predict(chosen[inputs]).prediction)
    assert sum(Run.open(new).record["rows"].values()) == 280 and new.ensemble.task == old.ensemble.task

    fresh, learnt = rows_of(kind, 150, 2), rows_of(kind, 400, 1).loc[chosen.index[:50]]
    both = pd.concat([learnt, fresh]).drop(columns="id")
    found = new.evaluate(both, against=old, changes=folder / "changes.jsonl").comparison
    assert (found.rows, found.rows_left_out) == (150, 50)
    assert (found.new.score, found.old.score) == pytest.approx((new.evaluate(fresh).score, old.evaluate(fresh).score))
    assert found.interval[0] < found.difference < found.interval[1]
    back = old.evaluate(both, against=new).comparison
    assert (back.rows, back.fixed, -back.difference) == (150, found.broken, pytest.approx(found.difference))
    changes = [json.loads(line) for line in (folder / "changes.jsonl").read_text().splitlines()]
    assert [each["change"] for each in changes] == ["broken"] * found.broken + ["fixed"] * found.fixed
    assert all(each["prediction"] != each["old_prediction"] for each in changes)


@pytest.mark.parametrize("kind", KINDS)
def test_the_learning_curve_ends_at_the_members_score(weeks, kind):
    new = weeks(kind)[-1]
    (info,) = (member.info for member in Run.open(new).all_members())
    sizes, scores = zip(*info.learning_curve, strict=True)
    assert sizes == pytest.approx(info.setting["rows"] / np.array([8, 4, 2, 1]), abs=1.5)
    assert scores[-1] == pytest.approx(info.dev_score)
    picture, table = learning_curve_blocks(ReportData.open(new).runs[0])
    assert f"From {sizes[-2]} to {sizes[-1]} rows" in picture.note and len(table.content.rows) == 4


def test_suggestions_are_doubtful_and_repeat_neither_train_nor_each_other(weeks, monkeypatch):
    model = weeks("classification")[-1]
    known, fresh = list(messages(90).text), list(messages(300, 3).text)
    pool = [*known, *(f"{text.upper()} thanks" for text in known), "", *fresh, *fresh[:50], *(f"{t}!" for t in fresh)]
    assert sorted(text.strip("!") for text in model.suggest(pool, 1000).text) == sorted(fresh)
    assert set(model.suggest(fresh, 300, exclude=[pd.DataFrame({"text": fresh[9:]})]).text) == set(fresh[:9])
    doubts = model.suggest(fresh, 300).model_doubt
    assert model.suggest(pool, 20).model_doubt.min() > doubts.median()

    monkeypatch.setattr("almen_runtime.prediction.inputs.BLOCK_ROWS", 40)
    monkeypatch.setattr(shortlist, "BLOCK_ROWS", 10)
    monkeypatch.setattr(shortlist, "_LEAST_HELD", 1)
    sifted, sift = [], shortlist.unlike_each_other
    monkeypatch.setattr(shortlist, "unlike_each_other", lambda *given: sifted.append(len(given[0])) or sift(*given))
    in_blocks = model.suggest(fresh, 5)
    assert len(sifted) > 1 and max(sifted) <= 100 and in_blocks.model_doubt.min() > doubts.quantile(0.8)
    assert list(in_blocks.text) == [fresh[place] for place in in_blocks.index] and in_blocks.index.max() > 100


def test_a_form_that_fills_the_pool_takes_few_places():
    texts = [*(f"your parcel number {row} has left our depot and is on its way" for row in range(500))]
    texts += messages(100).text.tolist()
    rows = Split([""] * 600, [(text,) for text in texts], None, None)
    assert 1 <= (most_useful(rows, np.repeat([1.0, 0.6], [500, 100]), 10) < 500).sum() <= 2


def test_the_command_keeps_inputs_and_labels_and_gives_columns_the_names_of_train(weeks, tmp_path, monkeypatch, capsys):
    folder, *_ = weeks("classification")
    monkeypatch.chdir(tmp_path)
    messages(30, 4).rename(columns={"text": "body"}).to_csv("pool.csv", index=False)
    command = [str(folder / "old"), "pool.csv", "--text", "body", "--rows", "5", "--out"]
    assert suggest.main([*command, "next.xlsx"]) == suggest.main([*command, "next.xlsx"]) == 0
    sheet = pd.read_excel("next.xlsx")
    assert list(sheet.columns) == ["body", "input_label", "text", "model_guess", "model_doubt", "label"]
    for words, message in [
        (["pool.csv"], "would overwrite the input"),
        ([str(folder / "next.csv")], "labels that were filled in"),
        (["next.txt"], "gives no format"),
        (["new.csv", "--rows", "0"], "1 or more"),
        (["new.csv", "--exclude", str(folder / "none.csv")], "There is no file"),
    ]:
        assert suggest.main([*command, *words]) == 2 and message in capsys.readouterr().err
    assert suggest.main([str(folder / "old"), str(folder / "old.jsonl"), "--out", "new.csv"]) == 2
    assert "repeats one that is known" in capsys.readouterr().err


def test_a_new_class_is_a_gain_and_the_exit_status_gates(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows, plain = messages(500), {"allow_label_in_text": True}
    rows["text"] = rows.label.map({"billing": "kem ", "delivery": "lut ", "account": "wob "}) * 3 + rows.text
    trained(rows[:200][rows.label[:200] != "account"].rename(columns={"label": "team"}), "old", label="team", **plain)
    trained(rows[:200], "new", **plain)
    rows[200:].to_csv("week.csv", index=False)
    assert evaluate.main(["new", "week.csv", "--against", "old", "--min-gain", "0", "--json"]) == 0
    found, added = json.loads(capsys.readouterr().out)["comparison"], (rows.label[200:] == "account").sum()
    assert (found["verdict"], found["fixed"], found["difference"]) == ("better", added, pytest.approx(added / 300))
    assert found["classes"][-1] == {"label": "account", "rows": added, "old_f1": 0, "new_f1": 1}
    assert found["new"]["cost"]["flops_per_row"] > 0 and len(pd.read_csv("week-changes.csv")) == added
    for words, status, message in [
        ("old week.csv --against new", 0, "The new model is worse"),
        ("old week.csv --against new --min-gain -0.05", 1, "fails --min-gain -0.05"),
        ("new week.csv --against new --min-gain 0", 1, "could be chance"),
        ("new week.csv --against new --min-gain -0.05", 0, "It passes"),
        ("new week.csv --against old --min-gain -1", 2, "as a fraction"),
        ("new week.csv --min-gain 0", 2, "with --against"),
        ("new week.csv --against old --changes week.csv", 2, "would overwrite the input"),
        (f"new week.csv --against {RELEASE / 'regression'}", 2, "two models of one task"),
    ]:
        assert evaluate.main(words.split()) == status and message in "".join(capsys.readouterr())
    with pytest.raises(almen.InputError, match="no comparison on it is fair"):
        evaluate.evaluate("old", rows[:200], against="new", notify=quiet)


def test_an_export_that_has_seen_the_rows_passes_no_gate_until_they_are_excluded(weeks, tmp_path):
    folder, old, chosen, new = weeks("classification")
    export, files = new.export(tmp_path / "export"), [folder / "old.jsonl", folder / "next.csv"]
    rows = pd.concat([messages(400, 1).loc[chosen.index[:190]], messages(100, 2)])
    flattered = export.evaluate(rows, against=old, min_gain=-0.5).comparison
    assert (flattered.rows, flattered.new.may_have_seen, flattered.passes) == (290, True, False)
    fair = export.evaluate(rows, against=old, min_gain=-0.5, exclude=files).comparison
    assert (fair.rows, fair.new.may_have_seen, fair.passes) == (100, False, True)
    assert not new.evaluate(rows, against=export).comparison.old.may_have_seen  # The run has ruled them out.
    assert set(export.suggest(rows.text, 290, exclude=files).text) == set(messages(100, 2).text)


def test_the_interval_resamples_groups(weeks):
    _, old, _, new = weeks("classification")
    rows = messages(60, 5)
    once, often = (new.evaluate(pd.concat([rows] * times), against=old).comparison for times in (1, 8))
    assert often.groups == 60 and np.ptp(often.interval) == pytest.approx(np.ptp(once.interval), rel=0.2)


@pytest.mark.parametrize(("model", "rows"), [("tagging-onnx", "tagging"), ("regression", "regression")])
def test_what_a_release_stored_suggests_and_is_compared(tmp_path, model, rows):
    said = []
    pool = shutil.copy(RELEASE / f"{rows}-test.jsonl", tmp_path)
    if rows == "regression":
        pool = pd.read_json(pool, lines=True).assign(text=lambda frame: messages(len(frame)).text)
    chosen = suggest.suggest(RELEASE / model, pool, rows=5, notify=said.append)
    assert len(chosen) == 5 and any("--exclude" in each for each in said) == (rows == "tagging")
    found = evaluate.evaluate(RELEASE / model, pool, against=RELEASE / rows, notify=quiet).comparison
    assert (found.difference, found.fixed, found.verdict) == (0, 0, "unclear")
    assert found.new.may_have_seen == (rows == "tagging")
