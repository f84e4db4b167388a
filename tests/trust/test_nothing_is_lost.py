"""A run's inputs and records are never an output, and nothing is deleted that the product did not write."""

import json
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from almen_runtime.errors import InputError
from ensemble.export import export
from ensemble.predict import predict
from reports.page import report
from tests.ensemble.pools import quick_fit
from tune_almen.search import plan


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def edit(path, change):
    record = json.loads(Path(path).read_text())
    change(record)
    Path(path).write_text(json.dumps(record))


@pytest.mark.parametrize("ensemble", ["run", "export"])
@pytest.mark.parametrize(
    "out",
    [
        *("train.csv", "run/../test.csv", "link.csv", "run/members/bert-seed1/dev.parquet", "run/trials.csv"),
        *("run/run.json", "run/trials/new.json", "run/ensemble/ensemble.json", "export/ensemble.json"),
    ],
)
def test_predictions_never_replace_an_input_or_a_record(released, ensemble, out):
    export(released, "export")
    Path("link.csv").symlink_to("dev.csv")
    before = contents()
    with pytest.raises(InputError, match=r"Give (it|--out) another name"):
        predict(ensemble, ["good"], out=out)
    assert contents() == before


def test_a_labels_file_and_the_backbone_are_inputs_too_from_any_folder(inline, base, tmp_path, monkeypatch):
    rows = pd.read_csv(base["test"])
    monkeypatch.chdir(tmp_path)
    rows[["text"]].to_csv("texts.csv", index=False)
    Path("gold.txt").write_text("\n".join(rows["label"]))
    quick_fit(run := inline(test="texts.csv", test_labels="gold.txt", learning_rates=[1e-2]))
    monkeypatch.chdir(run.folder)
    for out in (tmp_path / "gold.txt", base["backbones"][0] / "config.json"):
        with pytest.raises(InputError, match="would overwrite"):
            predict(run, ["good"], out=out, answers=True)


@pytest.mark.parametrize("answers", [False, True])
def test_predictions_replace_earlier_ones(released, answers):
    for source in ("dev.csv", "test.csv"):
        predict(released, source, out="run/labelled.csv", answers=answers)
    assert len(Path("run/labelled.csv").read_text().splitlines()) == 41 - answers


def test_a_report_replaces_only_its_own_files(released):
    report(released)
    Path("run/report/notes.txt").write_text("mine")
    Path("run/report/confusion.svg").write_text("retouched")
    shutil.rmtree("run/ensemble")
    report(released)
    assert (Path("run/report/notes.txt").read_text(), Path("run/report/confusion.svg").read_text()) == (
        "mine",
        "retouched",
    )
    assert not Path("run/report/confusion.png").exists()


@pytest.mark.parametrize("out", ["mine", "run/mine"])
@pytest.mark.parametrize("name", ["ensemble.json", "test_predictions.csv"])
def test_a_fit_replaces_only_a_fit(released, out, name):
    Path(out).mkdir()
    Path(out, name).write_text('{"mine": 1}')
    with pytest.raises(InputError, match=f"would overwrite {out}/{name}"):
        quick_fit(released, out=out)
    assert contents(out) == {Path(out, name): b'{"mine": 1}'}


@pytest.mark.parametrize("name", ["..", "notes.txt"])
def test_a_stored_answers_file_cannot_make_a_fit_delete(released, name):
    Path("run/ensemble/notes.txt").write_text("mine")
    edit("run/ensemble/ensemble.json", lambda record: record["task"].update(answers_file=name))
    before = contents().keys()
    quick_fit(released)
    assert {path for path in contents() if path.name != "landmarks.npy"} == before


def test_a_trials_name_cannot_make_a_search_delete(released, tmp_path):
    edit(next(released.glob("trials/*")), lambda record: record.update(name=str(tmp_path)))
    with pytest.raises(InputError, match=r"trials/.* is damaged \(name: .* no plain name"):
        report(released)


@pytest.mark.parametrize("field", ["name", "name_in_run"])
def test_a_members_name_cannot_lead_an_export_outside(released, field):
    def rename(record):
        for member in record["members"]:
            member[field] = f"../../{member[field]}"

    edit("run/ensemble/ensemble.json", rename)
    if field == "name":
        path = Path("run/ensemble/ensemble.json")
        path.write_text(
            path.read_text()
            .replace('"bert-seed1":', '"../../bert-seed1":')
            .replace('"bert-seed2":', '"../../bert-seed2":')
        )
        edit(path, lambda record: record.update(gain=None, sizes=[]))
    before = contents()
    with pytest.raises(InputError, match="could lead outside"):
        export(released, "deep/export")
    assert contents() == before


@pytest.mark.parametrize("link", ["members", "members/bert-seed1", "members/bert-seed1/model/config.json"])
def test_an_export_follows_no_link(released, link):
    quick_fit(released, method="mean")
    (released / link).symlink_to((released / link).rename("private").absolute())
    with pytest.raises(InputError, match="is a link"):
        export(released, "export")


@pytest.mark.parametrize("link", ["work", "search.log", "tensorboard/x"])
def test_a_search_writes_through_no_link(released, link):
    (released / link).symlink_to(Path("bert").absolute())
    with pytest.raises(InputError, match="is a link"):
        plan(train="train.csv", out=released)


def test_a_file_in_a_members_folder_outlives_the_member(inline):
    (member,) = inline(learning_rates=[1e-6], scheduler="none").members()
    for name in ("notes.txt", "model/model.onnx"):
        (member.folder / name).write_text("mine")
    assert inline(learning_rates=[1e-6, 3e-3], scheduler="none").members()[0].info.trial != member.info.trial
    assert sorted(path.name for path in contents(inline.folder / "set-aside")) == ["model.onnx", "notes.txt"]


@pytest.mark.parametrize("out", ["ftp://host/run", Path("gs://bucket/run"), "run/members/new"])
def test_no_command_writes_to_an_address_or_among_a_runs_records(released, out):
    before = sorted(Path().rglob("*"))
    for command in (
        lambda: plan(train="train.csv", out=out),
        lambda: quick_fit(released, out=out),
        lambda: export(released, out),
        lambda: report(released, out=out),
        lambda: predict(released, "test.csv", out=f"{out}.csv"),
    ):
        with pytest.raises(InputError, match=r"is an address|belongs to the run"):
            command()
    assert sorted(Path().rglob("*")) == before


def test_ids_reach_the_scorer_unchanged_and_a_workbook_opens(released):
    rows = pd.DataFrame({"id": ["-x0", "=1", "@a"], "text": ["good \uffff", "bad \ufffe\x0b", "fine"]})
    predict(released, rows, out="answers.csv", answers=True)
    assert pd.read_csv("answers.csv", header=None)[0].tolist() == ["-x0", "=1", "@a"]
    predict(released, rows, out="all.xlsx")
    assert [*openpyxl.load_workbook("all.xlsx").active.values][1][-1] == "good \ufffd"


@pytest.mark.parametrize("answers", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        "text;label\nJuż pada śnieg;a\n".encode("cp1250"),
        b'{"messages": [{"content": "Hello"}], "label": "a"}\n' * 2,
        b"positive\nnegative\n",
        b"text,prediction\ngood,a\n",
        b"a good film,positive\na bad film,negative\n",
        b"id,label\n1,positive\n",
    ],
)
def test_predictions_replace_no_other_file_whatever_its_form(released, content, answers):
    Path("mine.csv").write_bytes(content)
    with pytest.raises(InputError, match="holds no predictions"):
        predict(released, ["good"], out="mine.csv", answers=answers)


@pytest.mark.parametrize("suffix", ["tsv", "json", "jsonl", "parquet", "xlsx"])
def test_predictions_of_each_format_are_known_again(released, suffix):
    for texts in (["good"], ["good", 'a "bad", film'], ["fine"]):
        assert len(predict(released, texts, out=f"answers.{suffix}")) == len(texts)
