"""What an export gives away of its rows and its machine, and who may read what is written."""

import os
import shutil
import stat

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from almen_runtime.files.checksums import files_in
from almen_runtime.text.ngrams import Vocabulary
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.predict import predict
from reports.page import report
from tests.ensemble.pools import quick_fit
from tests.ensemble.test_seen_rows import rows_of, searched
from tests.searches import ROOT, thorough
from tune_almen.store.public_copies import public_name

PLANTED = {"two rows": "жюъёфщ", "resends": "ψξζθλπ", "one customer": "ճքջձփց"}
COMMON = "ыэцшчя"


def planted_rows():
    rows = rows_of("classification", 160, 0)
    rows["id"], rows["customer"] = [f"ticket-{row}" for row in range(160)], [f"client-{row}" for row in range(160)]
    rows.loc[:1, "text"] += f" {PLANTED['two rows']}"
    rows.loc[10:17, "text"] = [f"{rows.text[10]} {PLANTED['resends']}. Ref #{1000 + row}" for row in range(8)]
    rows.loc[10:17, "label"] = "good"
    rows.loc[20:27, "text"] += f" {PLANTED['one customer']}"
    rows.loc[20:27, "customer"] = "client-20"
    rows.loc[30:49, "text"] += f" {COMMON}"
    return rows


def known_of(word, hashes):
    """How many of the word's n-grams a model has. Nothing else in the rows has its letters."""
    return int(np.isin(Vocabulary.of([word] * 2, 1000).hashes, hashes).sum())


@pytest.fixture
def umask(request):
    before = os.umask(request.param)
    yield request.param
    os.umask(before)


@pytest.mark.parametrize(
    ("umask", "form"),
    [(0o002, "torch"), *(pytest.param(*each, marks=thorough) for each in [(0o022, "onnx"), (0o077, "onnx")])],
    indirect=["umask"],
)
def test_an_export_holds_no_rare_string_row_or_path_and_all_follows_the_umask(
    umask, form, inline, base, tmp_path, monkeypatch
):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"<svg/>"))  # It is slow.
    rows, out = planted_rows(), tmp_path / "out"
    backbone = shutil.copytree(base["backbones"][0], tmp_path / "for-acme" / "encoder")
    rows.to_csv(backbone / "left-over.csv")
    options = {"quick_members": True, "refit": True, "group": "customer", "backbones": [backbone]}
    run = searched(inline, tmp_path, rows, **options, out=out / "run")
    assert len(quick_fit(run, method="mean", skip=["de", "greedy", "stack"])[0].needed) > 1
    report(run)
    evaluate(run, rows[:20], out=out / "suspects.csv")
    for suffix in (".csv", ".parquet", ".xlsx", ".jsonl"):
        predict(run, rows[:3], out=out / "new" / f"predictions{suffix}")
    folder = export(run, out / "export", format=form).folder

    modes = {path: stat.S_IMODE(path.stat().st_mode) & 0o777 for path in out.rglob("*")}
    assert {
        path: oct(mode) for path, mode in modes.items() if mode != (0o777 if path.is_dir() else 0o666) & ~umask
    } == {}
    if form == "torch":
        hashes = load_file(folder / "quick-members/n-grams/model/vocabulary.safetensors")["hashes"]
    else:
        hashes = np.load(folder / "onnx-members/n-grams/model/ngrams.npz")["hashes"]
    assert known_of(COMMON, hashes) == 23
    assert {where: known_of(word, hashes) for where, word in PLANTED.items()} == dict.fromkeys(PLANTED, 0)
    assert not list(folder.rglob("*.parquet"))
    for name, path in files_in(folder).items():
        secrets = ("ticket-", "client-", "for-acme", str(tmp_path), *PLANTED.values())
        assert [each for each in secrets if each.encode() in path.read_bytes()] == [], name
    assert "5 or more independent" in (folder / "README.md").read_text()


def test_an_export_holds_no_time_of_a_row_and_no_relative_folder(inline, base, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(base["backbones"][0], "acme-client/encoder")
    rows = rows_of("classification", 100, 0).assign(created=[f"{1900 + row}-03-04 05:06:07" for row in range(100)])
    run = searched(inline, tmp_path, rows, time="created", backbones=["acme-client/encoder"])
    for name, path in files_in(export(run, tmp_path / "export").folder).items():
        assert [each for each in ("acme-client", run.checks.dev_from) if each.encode() in path.read_bytes()] == [], name
    assert public_name("acme/encoder", {"acme/encoder": "0" * 40}) == "acme/encoder"


@pytest.mark.parametrize("umask", [0o027], indirect=True)
def test_an_older_export_loses_its_rows_and_its_modes_when_it_is_exported_again(umask, tmp_path):
    old = shutil.copytree(ROOT / "tests/fixtures/release-6f92c68/automatic-export", tmp_path / "old")
    for path in old.rglob("*.safetensors"):
        path.chmod(0o400)
    new = export(old, tmp_path / "new", notify=(said := []).append).folder
    assert list(old.rglob("*.parquet")) and not list(new.rglob("*.parquet"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in files_in(new).values()} == {0o640}
    assert "only two train rows" in said[0] and "only two train rows" in (new / "README.md").read_text()
    pd.testing.assert_frame_equal(predict(new, ["a good film"]), predict(old, ["a good film"]))
