import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from almen_runtime.errors import InputError
from reports.__main__ import main
from reports.blocks import STYLE, Picture, Table
from reports.page import report, sections
from reports.report_data import ReportData
from reports.sections.classes import precision_recall_curve
from reports.sections.overlap import count_regions
from reports.sections.published import published_blocks
from tests.ensemble.pools import quick_fit, simulate
from tests.searches import ROOT
from tune_almen.formatting import TextTable
from tune_almen.store.ensembles import AnsweredRows

HOSTILE = "=<script>alert(1)</script> $a_b$ | 100% & \\end{x}"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "run", tmp_path / "run")


def outside(folder, members, classes=("no", "yes"), test_labels=True):
    """The folder of an ensemble of other tools' files."""
    logits, labels = simulate(np.linspace(1.8, 1.0, members), 400, len(classes))
    for split, rows in (("dev", slice(200)), ("test", slice(200, None))):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("id", "label"), *enumerate(classes[label] for label in labels[rows])])
        for member in range(members):
            np.save(folder / f"{member}-{split}.npy", logits[member, rows])
    files = {
        f"a-model-with-a-long-name-{m}": (folder / f"{m}-dev.npy", folder / f"{m}-test.npy") for m in range(members)
    }
    labelled = {"dev_labels": folder / "dev.csv", "test_labels": folder / "test.csv" if test_labels else None}
    quick_fit(members=files, classes=list(classes), out=folder / "ensemble", skip=["de", "greedy"], **labelled)
    return folder / "ensemble"


def test_a_run_gives_a_self_contained_page_and_its_files(run, capsys):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert main([str(run)]) == 0
    assert str(run / "report.html") in capsys.readouterr().out
    page = Page(run / "report.html")
    assert len(page.addresses) > 5
    assert all(address.startswith("data:") for address in page.addresses)
    assert "would take 120 steps. Merging repeats saved 0 and pruning 50, which left 70 (58%)" in page.text
    names = {path.name for path in (run / "report").iterdir()}
    assert {"curves.svg", "grid.png", "seeds.png", "confusion.svg", "methods.csv", "members.md", "sizes.tex"} <= names
    assert "classes.csv" in names
    assert {path: path.read_bytes() for path in before} == before


def test_the_page_opens_with_the_score_and_does_not_repeat_its_cards(run):
    result = ReportData.open(run).ensemble.result
    opening, _, rest = Page(report(run)).text.partition("The ensemble")
    assert opening.index(f"Test accuracy{100 * result.test:.1f}95% interval") < opening.index("Chosen")
    assert "optimistic" in rest and "optimistic" not in opening
    assert "Test accuracy" not in rest and "Against the best member" not in rest
    assert "share" in block_named(run, "members").content.rows[0]


def test_an_unfinished_run_without_an_ensemble_shows_its_failures(run):
    shutil.rmtree(run / "ensemble")
    for path, changes in {
        run / "run.json": {"finished": False},
        run / "trials" / "bert-seed1-lr1e+0-len32.json": {"status": "diverged", "reason": "the loss is not finite"},
        run / "trials" / "bert-seed2-lr1e+0-len32.json": {"status": "running", "evaluations": []},
    }.items():
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    text = Page(report(run)).text
    assert all(words in text for words in ("not finished", "no ensemble yet", "the loss is not finite"))


def block_named(run, name):
    return next(block for part in sections(ReportData.open(run)).values() for block in part if block.name == name)


def test_other_keys_are_named_only_where_they_vary(run):
    assert "also varied" not in block_named(run, "grid").note
    assert "frozen layers" not in block_named(run, "settings").content.rows[0]
    path = run / "trials" / "bert-seed1-lr1e+0-len32.json"
    trial = json.loads(path.read_text())
    trial["setting"] |= {"frozen_layers": 1, "dropout": 0.3, "cleaning": "emoji+lowercase"}
    path.write_text(json.dumps(trial))
    assert "also varied dropout, cleaning, frozen layers:" in block_named(run, "grid").note
    row = block_named(run, "settings").content.rows[0]  # The stored members have no frozen_layers.
    assert (row["frozen layers"], row["dropout"], row["cleaning"], row["learning rate"]) == ("0", "0.1", "none", "2e-2")
    assert "sampling" not in row


def test_a_running_trials_cell_is_not_taken_for_a_final_score(run):
    path = run / "trials" / "bert-seed1-lr2e-2-len32.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"status": "running"}))
    texts = [text.get_text() for text in block_named(run, "grid").figure.axes[0].texts]
    assert [text.endswith("u") for text in texts] == [True, False]


def test_the_searchs_untuned_scores_are_told_from_the_ensembles(run):
    assert block_named(run, "settings").note == ""
    record = json.loads((run / "run.json").read_text())
    record["task"]["metric"] = "f1"
    (run / "run.json").write_text(json.dumps(record))
    assert "untuned" in block_named(run, "settings").note


def test_the_best_member_is_not_compared_with_itself_and_a_lost_run_is_named(run, tmp_path):
    quick_fit(run, method="best", out=tmp_path / "kept")
    shutil.rmtree(run)
    text = Page(report(tmp_path / "kept")).text
    assert "that member alone was chosen" in text
    assert "+0.0" not in text
    assert "A run of this ensemble was not found" in text


def test_one_trial_and_one_member_are_singular(run):
    for path in sorted((run / "trials").glob("*.json"))[1:]:
        path.unlink()
    text = Page(report(run)).text + Page(report(outside(run.parent, 1))).text
    assert "1 trial" in text
    assert "1 of 1 member" in text
    assert not re.search(r"\b1 (trials|members)", text)


def test_a_stale_ensemble_is_flagged(run):
    shutil.rmtree(run / "members" / "bert-seed2")
    assert "The ensemble is stale" in Page(report(run)).text


def test_a_folder_of_the_users_own_is_not_replaced(run):
    (run / "report").mkdir()
    (run / "report" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="is in the way"):
        report(run)
    assert (run / "report" / "notes.txt").read_text() == "mine"


def test_users_text_stays_text_and_dev_stands_in_for_unlabelled_test(tmp_path):
    folder = outside(tmp_path, 2, ("plain", HOSTILE), test_labels=False)
    page = Page(report(folder))
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert "Its answers on dev" in page.text
    assert any(
        "=<script>" in text for text in ElementTree.parse(folder / "report" / "confusion.svg").getroot().itertext()
    )
    cells = {cell for row in csv.reader((folder / "report" / "mistakes.csv").open()) for cell in row}
    assert f"'{HOSTILE}" in cells
    assert HOSTILE not in cells


def test_markdown_and_latex_are_escaped():
    files = Table("t", TextTable("", [{"text": "a_b | <i>\n50% & \\x", "n": "1.5"}])).files()
    assert files["t.md"].decode().splitlines()[1:] == ["| --- | --: |", r"| a\_b \| &lt;i&gt; 50% &amp; \\x | 1.5 |"]
    assert r"a\_b \textbar{} \textless{}i\textgreater{} 50\% \& \textbackslash{}x & 1.5 \\" in files["t.tex"].decode()


def test_a_tables_note_goes_with_it():
    files = Table("t", TextTable("", [{"n": "1"}]), "Only 5%\nof *all* rows.").files()
    assert files["t.md"].decode().endswith("| 1 |\n\nOnly 5% of \\*all\\* rows.\n")
    assert files["t.tex"].decode().endswith("\\end{tabular}\n% Only 5\\% of {*}all{*} rows.\n")


def test_latex_wraps_long_texts_and_has_no_control_characters():
    tex = Table("t", TextTable("", [{"id": "a--b\x00c\x7f", "text": "word " * 30, "n": "1"}])).files()["t.tex"].decode()
    assert tex.startswith(r"\begin{tabular}{lp{0.50\linewidth}r}")
    assert "a-{}-b c & word" in tex


@pytest.mark.parametrize("members", [3, 30])
def test_no_labels_overlap_or_leave_their_figure(tmp_path, run, members):
    with matplotlib.rc_context(STYLE):
        subjects = [ReportData.open(outside(tmp_path, members)), *[ReportData.open(run)] * (members == 3)]
        blocks = [block for subject in subjects for part in sections(subject).values() for block in part]
        for picture in (block for block in blocks if isinstance(block, Picture)):
            FigureCanvasAgg(picture.figure).draw()
            for axes in picture.figure.axes:
                low, high = sorted(axes.get_ylim())
                ticks = [tick for tick in axes.get_yticklabels() if low <= tick.get_position()[1] <= high]
                boxes = [text.get_window_extent() for text in [*axes.texts, *ticks * axes.axison] if text.get_text()]
                assert not any(a.overlaps(b) for a, b in combinations(boxes, 2)), picture.name
                assert all(picture.figure.bbox.count_contains(box.corners()) == 4 for box in boxes), picture.name


def test_regions_count_rows_and_the_ensembles_share_of_them():
    members = {"a": np.array([1, 1, 1, 0, 0]), "b": np.array([1, 0, 0, 1, 0])}
    answered = AnsweredRows(list("12345"), np.ones(5), np.zeros((5, 2)), members, {"de": np.array([1, 1, 0, 1, 0])})
    assert count_regions(answered, ["a", "b"], "de") == {
        (True, False): (2, 1),
        (True, True): (1, 1),
        (False, True): (1, 1),
        (False, False): (1, 0),
    }


def test_tied_probabilities_are_one_point_of_the_curve():
    precision, recall = precision_recall_curve(np.array([0.9, 0.5, 0.5, 0.1]), np.array([True, True, False, False]))
    assert (precision.tolist(), recall.tolist()) == ([1, 2 / 3, 1 / 2], [0.5, 1, 1])


def test_published_rows_are_told_from_the_runs_own(run):
    ensemble = ReportData.open(run).ensemble
    assert list(published_blocks(ensemble, [])) == []
    official = ensemble.model_copy(update={"task": replace(ensemble.task, name="comve-b")})
    (table,) = published_blocks(official, ["512 of 10,000 train rows"])
    assert table.content.rows[0]["source"] == "this run, on a subset"
    assert {"system": "ALMEn", "source": "published", "accuracy": "95.4"} in table.content.rows
    for members in (official.members, official.members[::-1]):
        tied = [member.model_copy(update={"dev": 0.9}) for member in members]
        (other,) = published_blocks(official.model_copy(update={"members": tied}), [])
        assert other.content.rows[1]["system"] == f"Best member, {ensemble.gain.over}"
    assert re.search("512 of 10,000 train rows", table.note)
