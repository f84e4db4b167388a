"""From rows to a model in one step. The searches are real, with their jobs in this process."""

import json
import shlex
from pathlib import Path

import pandas as pd
import pytest

import almen
from almen.train_command import main
from ensemble import predict
from ensemble.fit import fit
from tests.searches import flags, write_reviews


@pytest.fixture
def settings(base, inline, tmp_path, monkeypatch):
    """Those of one short trial, with no rows."""
    monkeypatch.chdir(tmp_path)
    inline.jobs = []
    return {name: base[name] for name in base.keys() - {"train", "dev", "test"}} | {"learning_rates": 3e-3}


def test_the_command_ends_with_the_score_and_a_command_that_works(settings, base, capsys):
    write_reviews("my reviews.csv", 160)
    words = ["my reviews.csv", *flags(**settings, test=base["test"])]
    assert main([*words, "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trials"] == 1
    assert not Path("runs").exists()

    assert main(words) == 0
    lines = capsys.readouterr().out.strip().splitlines()
    model = almen.load("runs/my reviews")
    assert lines[0].startswith(f"Test accuracy: {100 * model.score:.1f}")
    assert lines[-2] == "Report: runs/my reviews/report.html"
    assert model.report.is_file()
    program, name, *arguments = shlex.split(lines[-1].removeprefix("Next:").replace("FILE", str(base["test"])))
    assert (program, name, predict.main(arguments)) == ("tune-almen", "predict", 0)
    assert len(pd.read_csv("predictions.csv")) == 40

    own = fit(model, method="vote")
    capsys.readouterr()
    assert main([*words, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["run"], result["score"], result["scored_on"]) == ("runs/my reviews", own.result.test, "test")
    assert almen.load(model).ensemble.chosen == "vote"

    assert main([*words, "--seeds", "1", "2"]) == 0
    assert len(almen.load(model).ensemble.members) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv"),
        ("rows.csv --label team", "team"),
        ("rows.csv --task demo", "not both"),
        ("rows.csv --train rows.csv", "Leave one out"),
        ("--label label rows.csv", "Name the file first: tune-almen train rows.csv --label"),
        ("rows.csv --out rows.csv", "is a file"),
    ],
)
def test_wrong_input_is_refused_and_leaves_nothing(settings, tmp_path, capsys, words, message):
    write_reviews("rows.csv", 60)
    assert main([*words.split(), "--json"]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_calls_without_a_folder_each_get_their_own(settings, inline, tmp_path):
    two, three = (
        pd.read_csv(write_reviews("rows.csv", 120, classes=classes)).rename(columns={"label": "team"})
        for classes in (("negative", "positive"), ("negative", "neutral", "positive"))
    )
    with pytest.raises(almen.InputError, match="taem"):
        almen.train(two, label="taem", **settings)
    assert not Path("runs").exists()

    first, second = (almen.train(rows, label="team", **settings) for rows in (two, three))
    assert (first.folder, second.folder) == (tmp_path / "runs/run", tmp_path / "runs/run-2")
    assert almen.load(first).labels == ["negative", "positive"]
    assert second.labels == ["negative", "neutral", "positive"]
    assert (first.scored_on, first.interval) == ("cross-validation", first.ensemble.expected_interval)
    assert list(first.predict(["good good", "bad bad"])["prediction"]) == ["positive", "negative"]
    assert first.evaluate(two).rows == 120

    def interrupt(job, report):
        raise KeyboardInterrupt

    inline.hook = interrupt
    with pytest.raises(KeyboardInterrupt, match="out='runs/run-3'"):
        almen.train(two, label="team", **settings)
    inline.hook = lambda job, report: None
    assert almen.train(two, label="team", out="runs/run-3", **settings).score == first.score


def test_the_folder_is_named_after_rows_that_a_space_gives(settings, base):
    space = {"data": {"train": str(base["train"])}, "grid": {"weight_decay": {"low": 0, "high": 0.1}}}
    model = almen.train(space=space, searcher="optuna", trials=1, no_weights=True, **settings)
    assert model.folder == Path("runs/train").absolute()
    with pytest.raises(almen.InputError, match="weights"):
        model.predict(["good good"])


def test_a_store_gets_the_run_its_ensemble_and_its_report(settings, base, address, monkeypatch, tmp_path, capsys):
    assert main([str(base["train"]), *flags(**settings, out=address, json=True)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["run"], result["report"]) == (address, f"{address}/report.html")
    assert result["next"].startswith(f"tune-almen predict {address} ")

    monkeypatch.setenv("TUNE_ALMEN_CACHE", str(tmp_path / "machine-second"))
    model = almen.load(address)
    assert address in repr(model)
    assert model.report.is_file()
    assert len(model.predict(["good good"])) == 1
