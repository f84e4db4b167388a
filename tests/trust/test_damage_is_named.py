"""Damage is refused with the file and the mend, and a repeated search mends what it can."""

import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest

from almen_runtime.errors import InputError
from ensemble.export import export
from ensemble.predict import predict
from reports.page import report
from tests.ensemble.pools import quick_fit
from tests.searches import finish, outcome, start, wait_for
from tests.trust.test_nothing_is_lost import edit


def halve(path):
    Path(path).write_bytes(Path(path).read_bytes()[: Path(path).stat().st_size // 2])


def flip_a_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize("harm", [halve, Path.unlink])
@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "tokenizer_config.json", "config.json"])
def test_a_damaged_model_of_the_first_release_is_neither_exported_nor_run(released, name, harm):
    quick_fit(released, method="mean")
    harm(released / "members/bert-seed2/model" / name)
    for command in (lambda: export(released, "export"), lambda: predict(released, "test.csv")):
        with pytest.raises(InputError, match=f"bert-seed2/model/{name} is (missing|damaged).* repeat the search"):
            command()
    assert not Path("export").exists()


@pytest.mark.parametrize(
    ("name", "harm", "command", "message"),
    [
        ("members/bert-seed1/member.json", Path.unlink, quick_fit, "member.json is missing.* repeat the search"),
        ("members/bert-seed1/test.parquet", Path.unlink, quick_fit, "test.parquet is missing.* repeat the search"),
        ("data/test.parquet", halve, report, "test.parquet is damaged.* repeat the search"),
        ("ensemble/test_answers.parquet", halve, report, "is damaged.* fit the ensemble again"),
        ("ensemble/ensemble.json", halve, report, "is damaged.* fit the ensemble again"),
        ("run.json", lambda path: path.write_text("[" * 900 + "]" * 900), quick_fit, "run.json is damaged"),
    ],
)
def test_the_message_names_the_file_and_the_mend(released, name, harm, command, message):
    harm(released / name)
    with pytest.raises(InputError, match=message):
        command(released)
    if name.startswith("ensemble"):
        quick_fit(released)
        assert report(released).exists()


def test_a_member_that_is_gone_is_left_out_aloud(released):
    shutil.rmtree(released / "members/bert-seed1")
    fitted, said = quick_fit(released)
    assert [each.name for each in fitted.left_out] == ["bert-seed1"] and "bert-seed1 is missing" in said


@pytest.mark.parametrize(
    ("name", "harm", "trainings"),
    [
        ("model/model.safetensors", flip_a_byte, 1),
        ("member.json", Path.unlink, 1),
        ("", shutil.rmtree, 1),
        ("test.parquet", halve, 0),
    ],
)
def test_repeating_the_search_makes_the_same_member_again(inline, name, harm, trainings):
    run = inline()
    before = outcome(run)
    harm(run.members()[0].folder / name)
    assert inline().finished and outcome(run) == before
    assert sum(hasattr(job, "trial") for job in inline.jobs) == trainings


def test_repeating_an_automatic_search_mends_it_too(inline, base):
    automatic = dict.fromkeys(("backbones", "learning_rates", "max_lengths", "epochs"))
    automatic |= {"candidates": base["backbones"], "time_budget": 8}
    run = inline(**automatic)
    members = run.all_members()
    for member in members:
        halve(next(member.model_folder.rglob("*.safetensors")))
    assert [each.info.name for each in inline(**automatic).all_members()] == [each.info.name for each in members]
    quick_fit(run, method="mean")
    assert len(predict(run, base["test"])) == 40
    inline(**automatic)
    assert any("The search is finished" in line for line in inline.said)


def test_an_export_says_that_its_search_was_unfinished(released):
    edit(released / "run.json", lambda record: record.update(finished=False))
    quick_fit(released)
    said = []
    export(export(released, "first", notify=said.append), "second", notify=said.append)
    predict("second", ["good"], notify=said.append)
    assert sum("had not finished" in line for line in said) == 3
    assert "had not finished" in Path("second/README.md").read_text()


@pytest.mark.parametrize("method", ["best", "stack", "max", "vote", "most-confident"])
def test_the_cards_code_gives_what_predict_gives(released, monkeypatch, method):
    quick_fit(released, method=method, metric="f1")
    monkeypatch.chdir(export(released, "export").folder)
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1], found := {})
    expected = predict(".", ["a text"])
    assert found["probabilities"].tolist() == pytest.approx(
        expected.filter(like="probability").iloc[0].tolist(), abs=1e-4
    )
    assert found["prediction"] == expected["prediction"][0]


def test_an_empty_or_missing_text_gets_a_warning(released):
    said = []
    predict(released, pd.DataFrame({"text": ["good", None, " \u200b"]}), notify=said.append)
    assert any("row 2 has an empty or missing text (2 rows in all)" in line for line in said)


@pytest.mark.parametrize("module", ["ensemble.fit", "ensemble.predict", "ensemble.export", "tune_almen.search"])
def test_ctrl_c_during_the_imports_gives_no_traceback(released, module):
    process = start(module, "--help")
    wait_for(lambda: any("numpy" in each.path for each in psutil.Process(process.pid).memory_maps()), process)
    process.send_signal(signal.SIGINT)
    assert finish(process, 130)[1] == "Interrupted.\n"


@pytest.mark.parametrize("name", ["quick-members/n-grams", "refitted-members/bert-seed1"])
def test_so_is_a_quick_or_refitted_member_until_the_search_is_repeated(inline, name):
    options = {"quick_members": True, "refit": True, "learning_rates": [3e-3]}
    shutil.rmtree(inline(**options).folder / name)
    assert f"{name} is missing" in quick_fit(inline.folder)[1]
    assert "is missing" not in quick_fit(inline(**options))[1]
