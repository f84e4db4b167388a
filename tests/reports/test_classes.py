import csv
import shutil
from dataclasses import replace

import numpy as np

from reports.page import report
from reports.sections.classes import class_scores, confused_pairs, confusion_matrix
from tests.ensemble.pools import TOPICS, quick_fit, store_run

NAMES = tuple(f"c{label}" for label in range(77))


def cells(table):
    return table.content.cells()[1:]


def shown(picture):
    return [tick.get_text() for tick in picture.figure.axes[0].get_yticklabels()]


def test_every_class_is_scored_and_the_worst_come_first():
    counts = np.zeros((5, 5), dtype=int)
    counts[0, :2], counts[1, [0, 1, 4]], counts[2, 0] = (8, 2), (1, 3, 1), 3
    table = class_scores(("good", "fair", "missed", "unseen", "invented"), counts, "test")
    assert table.content.cells() == [
        ["class", "precision", "recall", "F1", "rows", "predicted"],
        ["missed", "-", "0.0", "0.0", "3", "0"],
        ["invented", "0.0", "-", "0.0", "0", "1"],
        ["fair", "60.0", "60.0", "60.0", "5", "5"],
        ["good", "66.7", "80.0", "72.7", "10", "12"],
        ["unseen", "-", "-", "-", "0", "0"],
    ]
    assert "no precision if never predicted" in table.note


def test_a_pair_counts_both_ways_and_leads_with_the_commoner():
    table = confused_pairs(("a", "b", "c"), np.array([[9, 5, 0], [0, 9, 2], [0, 4, 9]]), "test")
    assert cells(table) == [["c", "b", "4", "2", "6"], ["a", "b", "5", "0", "5"]]
    assert table.note == ""


def test_with_many_classes_the_matrix_shows_the_mistakes_and_not_the_commonest():
    counts = np.diag([100] * 20 + [10] * 57)
    for label, mistakes in zip(range(30, 70, 2), range(1, 21), strict=True):
        counts[label, label + 1] = mistakes
    picture = confusion_matrix(NAMES, counts, "test")
    assert shown(picture) == list(NAMES[50:70])
    assert "holds 155 of the 210 mistakes (74%)" in picture.note
    assert confused_pairs(NAMES, counts, "test").note.endswith("20 confused pairs hold 195 of the 210 mistakes (93%).")


def test_the_worst_class_is_shown_though_its_mistakes_are_spread_thinly():
    counts = np.diag([10] * 76 + [0])
    counts[76, 40:60] = 1
    counts[range(0, 40, 2), range(1, 40, 2)] = 3
    assert "c76" in shown(confusion_matrix(NAMES, counts, "test"))


def test_a_cell_is_shaded_by_all_its_labels_rows():
    counts = np.diag([10] * 77)
    counts[0, 1:41] = 1
    picture = confusion_matrix(NAMES, counts, "test")
    assert "holds 19 of the 40 mistakes" in picture.note
    assert picture.figure.axes[0].collections[0].get_array()[0, 0] == 10 / 50


def test_places_that_no_mistake_needs_go_to_the_commonest():
    counts = np.diag(np.arange(77))
    picture = confusion_matrix(NAMES, counts, "dev")
    assert shown(picture) == list(NAMES[57:]) and picture.note.startswith("There are no mistakes")
    counts[3, 5] = 1
    assert shown(confusion_matrix(NAMES, counts, "dev")) == ["c3", "c5", *NAMES[59:]]


def test_up_to_20_classes_are_all_shown():
    picture = confusion_matrix(NAMES[:20], np.ones((20, 20), dtype=int), "test")
    assert shown(picture) == list(NAMES[:20]) and picture.note == ""


def test_a_report_names_a_rare_class_that_is_always_missed(tmp_path):
    labels = np.tile(np.repeat(np.arange(77), [4] * 76 + [2]), 2)
    logits = 5.0 * np.eye(77)[np.minimum(labels, 75)][None]
    run = store_run(tmp_path / "run", replace(TOPICS, labels=NAMES), logits, labels)
    quick_fit(run.folder, out=tmp_path / "ensemble")
    shutil.rmtree(run.folder)  # It has no search to report.
    files = report(tmp_path / "ensemble").parent / "report"
    _, worst, *others = csv.reader((files / "classes.csv").read_text().splitlines())
    assert worst == ["c76", "", "0.0", "0.0", "2", "0"] and len(others) == 76
    assert (files / "confused-pairs.csv").read_text().splitlines()[1:] == ["c76,c75,2,0,2"]
