"""Given rows that repeat train, and rows in groups, from a real search to the score, the card and the report."""

import json

import numpy as np
import pandas as pd
import pytest

import almen
from ensemble.display.summary import summary
from ensemble.evaluation.selection import Settings, cross_validate
from ensemble.export import export
from ensemble.kinds import ensemble_kind, objective_of
from ensemble.methods.combiners import BEST
from ensemble.methods.sample import Sample
from reports.page import report, sections
from reports.report_data import ReportData
from reports.sections.slices import slice_blocks
from tests.ensemble.pools import quick_fit, sample_of, simulate
from tests.made_up_rows import as_kind, customers, messages
from tune_almen.formatting import markdown_text
from tune_almen.kinds import metric_of
from tune_almen.search import search
from tune_almen.store.ensembles import EnsembleFolder

ROWS = messages(380).assign(id=[f"ticket-{row}" for row in range(380)], channel=["mail", "=<b>chat</b>"] * 190)
ROWS["text"] = ["o" * (row % 4 + 1) + " " + text for row, text in enumerate(ROWS.text)]
TRAIN, DEV, TEST = ROWS[:240], ROWS[240:310], ROWS[310:]


def fitted_to(folder, kind="classification", **options):
    options = {
        name: as_kind(each, kind) if name in ("train", "dev", "test") else each for name, each in options.items()
    }
    run = search({"probes": []}, out=folder, quick_members=True, notify=lambda _: None, **options)
    return quick_fit(run, skip=["de", "greedy", "vote", "max", "most-confident"])[0]


def with_copies(rows, copied):
    return pd.concat([copied.assign(id="again-" + copied.id), rows])


@pytest.mark.parametrize("kind", ["classification", "multiple-choice", "multi-label", "regression", "tagging"])
def test_rows_that_repeat_train_change_no_figure_and_are_still_answered(tmp_path, kind):
    clean = fitted_to(tmp_path / "clean", kind, train=TRAIN, dev=DEV, test=TEST.assign(channel="mail"))
    given = {"dev": with_copies(DEV, TRAIN[:40]), "test": with_copies(TEST.assign(channel="mail"), TRAIN[40:90])}
    leaky = fitted_to(tmp_path / "leaky", kind, train=TRAIN, **given)
    assert (leaky.methods, leaky.expected_interval) == (clean.methods, clean.expected_interval)
    assert (leaky.rows, leaky.scored_rows) == ({"dev": 110, "test": 120}, clean.rows)
    assert len(pd.read_csv(leaky.folder / "test_predictions.csv")) == 120
    metric, whole = metric_of(leaky.task), leaky.overlaps["test"].whole_score
    rows = EnsembleFolder(leaky.folder).answered("test")
    answers = ensemble_kind(leaky.task).answers_from(rows.methods[leaky.chosen], rows.probabilities)
    assert leaky.result.test != whole == pytest.approx(objective_of(leaky.task).score(answers, rows.labels))
    assert f"On all 120 test rows, overlaps included, the {metric.title} is {metric.show(whole)}." in summary(leaky)

    by_length, by_channel = (block.content.rows for block in slice_blocks(ReportData.open(leaky).answers))
    assert sum(int(row["rows"]) for row in by_length) == 70
    assert [(row["rows"], row[metric.title]) for row in by_channel] == [("70", metric.show(leaky.result.test))]


def test_with_too_few_fresh_test_rows_the_score_comes_from_dev(tmp_path):
    fitted = fitted_to(tmp_path, train=TRAIN, dev=DEV, test=with_copies(TEST[:5], TRAIN[:60]))
    model, said = almen.load(tmp_path), summary(fitted)
    assert (model.scored_on, fitted.result.test, fitted.gain) == ("cross-validation", None, None)
    assert model.score < 0.8 < fitted.overlaps["test"].whole_score and model.interval == fitted.expected_interval
    assert said.startswith("Expected accuracy") and "If new rows" in said and "too few test rows" in said
    assert len(pd.read_csv(fitted.folder / "test_predictions.csv")) == 65
    assert "Its answers on dev" in sections(ReportData.open(tmp_path))


def test_findings_stand_beside_the_score_and_only_the_report_names_rows(tmp_path):
    train = pd.concat([TRAIN, TRAIN[:30].assign(id="again-" + TRAIN.id[:30], label="account")])
    fitted = fitted_to(tmp_path / "run", train=train, dev=DEV, test=with_copies(TEST, TRAIN[50:60]))
    assert (fitted.data_checks.repeats, fitted.data_checks.overlaps, len(fitted.findings)) == (30, {"test": 10}, 2)
    exported = export(fitted, tmp_path / "export", notify=lambda _: None).folder
    card, page = (exported / "README.md").read_text(), report(tmp_path / "run").read_text()
    for finding in fitted.findings:
        assert finding in summary(fitted).split("\n\n")[0] and finding in page.partition("<h2>")[0]
        assert markdown_text(finding) in card.partition("## Use")[0]
    assert "ticket-" not in card + json.dumps(json.loads((exported / "ensemble.json").read_text()))
    assert "ticket-0, again-ticket-0" in page and "=&lt;b&gt;chat" in page and "<b>chat" not in page
    assert "'=<b>chat</b>,35" in (tmp_path / "run" / "report" / "by-column-1.csv").read_text()


def test_the_interval_counts_customers_and_not_their_messages(tmp_path):
    rows = customers(60, 2)
    rows = pd.concat([rows.assign(text=rows.text + f" {word}") for word in ("now", "please", "soon", "thanks")])
    is_new = rows.customer_id.str.endswith(("0", "1", "2"))
    fitted = fitted_to(tmp_path, train=rows[~is_new], test=rows[is_new], group="customer_id")
    assert fitted.groups["test"] == rows[is_new].customer_id.nunique()
    assert f"on {is_new.sum()} rows in {fitted.groups['test']} groups" in summary(fitted)
    for score, count, (low, high) in [
        (fitted.result.test, fitted.rows["test"], fitted.result.test_interval),
        (fitted.result.cv, fitted.rows["dev"], fitted.expected_interval),
    ]:
        assert high - low > 1.5 * 2 * 1.96 * np.sqrt(score * (1 - score) / count)


@pytest.mark.parametrize("count", [1, 2, 12])
def test_cross_validation_keeps_a_group_in_one_fold_if_there_are_two(count):
    plain, groups, seen = sample_of(*simulate([1.5], 60)), np.arange(60) % count, []
    dev = Sample(plain.logits, plain.labels, plain.objective, groups=groups)

    def fit_rules(sample):
        seen.append(np.isin(dev.logits[0, :, 0], sample.logits[0, :, 0]))
        return [BEST.fit(sample)]

    cross_validate(dev, fit_rules, Settings(repeats=1))
    assert np.sum([~each for each in seen], axis=0).tolist() == [1] * 60
    assert all(set(groups[each]).isdisjoint(groups[~each]) for each in seen) == (count > 1)
