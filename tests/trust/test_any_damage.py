"""Alter any field of any stored file, or cut or remove the file, and run every command.

Each must refuse it in words or work, give no other answers in silence, and touch nothing of the user's.
There are thousands of cases, so a seeded sample is tried. `TUNE_ALMEN_DAMAGE_CASES` sets its size.
"""

import json
import os
import random
import shutil
from collections import Counter
from contextlib import suppress

import pandas as pd
import pytest

from almen_runtime.errors import InputError, WorkError
from ensemble.export import export
from ensemble.predict import predict
from reports.page import report
from tests.ensemble.pools import quick_fit

CASES = int(os.environ.get("TUNE_ALMEN_DAMAGE_CASES", "12"))
GONE, OUTSIDE, DEEP = "<no such key>", "<a folder of the user's>", "<nested 900 deep>"
VALUES = [GONE, OUTSIDE, DEEP, "..", "../../../mine", "notes.txt", "", None, -1, 10**30, True, [], {}, ["x"]]
SECRET = "not to be read, changed or copied"
OPTIONS = {"learning_rates": [1e-2], "epochs": 1, "evals_per_epoch": 1, "quick_members": True}


def fields(value, path=()):
    """The path of each field. Of a list of like items, only the first."""
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from fields(child, (*path, key))


def damages(root):
    files = [path for path in sorted(root.rglob("*")) if path.is_file() and "tensorboard" not in path.parts]
    files = [path for path in files if path not in users_files(root)]
    files = [path.relative_to(root) for path in files if path.parts[len(root.parts)] in ("run", "export")]
    whole = [(file, how, None) for file in files for how in ("remove", "halve", "empty")]
    records = [file for file in files if file.suffix == ".json" and "model" not in file.parts]
    altered = [
        (file, at, value)
        for file in records
        for at in fields(json.loads((root / file).read_text()))
        for value in VALUES
    ]
    for file in (file for file in files if file.suffix == ".parquet"):
        altered += [
            (file, (column,), value) for column in pd.read_parquet(root / file) for value in (GONE, None, "..", -1)
        ]
    return whole, altered


def damage(root, file, at, value):
    path = root / file
    if at == "remove":
        path.unlink()
    elif isinstance(at, str):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 * (at == "halve")])
    elif path.suffix == ".parquet":
        table = pd.read_parquet(path)
        (table.drop(columns=at[0]) if value == GONE else table.assign(**{at[0]: value})).to_parquet(path)
    else:
        record = holder = json.loads(path.read_text())
        for key in at[:-1]:
            holder = holder[key]
        if value == GONE:
            del holder[at[-1]]
        else:
            holder[at[-1]] = str(root / "mine") if value == OUTSIDE else value
        path.write_text(json.dumps(record).replace(f'"{DEEP}"', "[" * 900 + "]" * 900))


def users_files(root):
    return [root / name / "notes.txt" for name in ("", "mine", "run", "run/ensemble", "run/report", "export")]


@pytest.fixture
def try_damage(inline, base, tmp_path, monkeypatch):
    whole, root = tmp_path / "whole", tmp_path / "copy"
    quiet = {"notify": lambda line: None}
    run = inline(**OPTIONS, out=whole / "run")
    members = [member.name for member in quick_fit(run, method="mean", answers_file="answers.csv")[0].members]
    report(run)
    export(run, whole / "export")
    expected = predict(run, base["test"], **quiet)
    for path in users_files(whole):
        path.parent.mkdir(exist_ok=True)
        path.write_text(SECRET)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"<svg/>"))  # It is slow.

    def commands(file, at):
        folder = root / file.parts[0]

        def predicts_the_same(place):
            answers = predict(place, base["test"], **quiet)
            # Nothing can tell an altered figure of the calibration from a fitted one.
            if not {"temperature", "bias", "cutoff"} & set(at):
                pd.testing.assert_frame_equal(answers, expected, check_like=True)

        def exports_what_predicts():
            export(folder, root / "new", **quiet)
            try:
                predicts_the_same(root / "new")
            except InputError as error:
                raise AssertionError(f"the export cannot predict: {error}") from None

        def fits_all_members():
            fitted, said = quick_fit(folder, method="mean", skip=["de", "greedy", "stack"])
            assert {member.name for member in fitted.members} >= set(members) or "Warning" in said or fitted.left_out

        def repairs():
            inline(**OPTIONS, out=folder)
            if isinstance(at, str) and "members" in file.parts[1]:
                try:
                    predicts_the_same(folder)
                except InputError as error:
                    raise AssertionError(f"the search did not repair it: {error}") from None

        yield from (lambda: predicts_the_same(folder), exports_what_predicts, lambda: report(folder))
        yield from (repairs, fits_all_members) * (folder.name == "run")

    def run_case(file, at, value):
        shutil.rmtree(root, ignore_errors=True)
        damage(shutil.copytree(whole, root), file, at, value)
        for command in commands(file, at):
            with suppress(InputError, WorkError):
                command()
        assert all(path.read_text() == SECRET for path in users_files(root))
        assert {path.name for path in root.iterdir()} <= {"notes.txt", "mine", "run", "export", "new"}
        assert len(list(root.glob("mine/*"))) == 1 and not list(root.glob("new/**/notes.txt"))
        assert {path.name for path in tmp_path.iterdir()} == {"whole", "copy"}

    def run_cases(cases):
        faults = []
        for case in cases:
            try:
                run_case(*case)
            except Exception as error:
                faults.append(f"{case[0]} {case[1:]}: {type(error).__name__}: {' '.join(str(error).split())[:150]}")
        assert not faults, "\n".join(faults)

    run_cases.whole, run_cases.altered = damages(whole)
    return run_cases


def sample(cases):
    """One case of each field of each kind of file, before a second of any."""
    seen, ranked = Counter(), []
    for file, at, value in random.Random(0).sample(cases, len(cases)):
        field = (file.name, at[2:] if at[0] == "methods" and at[1:2] != ("mean",) else at)
        seen[field] += 1
        ranked.append((seen[field], len(ranked), (file, at, value)))
    return [case for *_, case in sorted(ranked)[:CASES]]


def test_any_file_cut_or_removed(try_damage):
    try_damage(sample(try_damage.whole))


def test_any_field_altered(try_damage):
    try_damage(sample(try_damage.altered))


def test_any_name_made_a_path(try_damage):
    names = ("name", "group", "trial", "name_in_run", "answers_file", "slug", "path")
    cases = [
        case
        for case in try_damage.altered
        if case[1][-1] in names and case[2] in (OUTSIDE, "..", "../../../mine", "notes.txt")
    ]
    try_damage(sample(cases))
