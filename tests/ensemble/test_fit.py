import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from almen_runtime.errors import InputError
from ensemble.display.summary import summary
from ensemble.fit import main
from ensemble.record import Ensemble
from tests.ensemble.pools import QUIZ, RARE, REVIEWS, TOPICS, add_member, quick_fit, simulate, simulated_run, store_run
from tune_almen.metrics import METRICS
from tune_almen.store.ensembles import EnsembleFolder

QUICK = ["--folds", "2", "--repeats", "1"]


def csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_the_command_prints_what_it_stores_and_loads_neither_torch_nor_ray(tmp_path):
    run = simulated_run(tmp_path / "run")
    script = (
        "import sys, ensemble.predict, ensemble.export; from ensemble.fit import main; status = main(sys.argv[1:]);"
        "sys.exit(status or sorted({'torch', 'ray', 'transformers'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, run.folder, "--json", *QUICK], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    stored = (run.ensemble_folder / "ensemble.json").read_text()
    record = json.loads(done.stdout)
    assert record == json.loads(stored) and str(tmp_path) not in stored
    assert set(record["methods"]) == {"best", "mean", "max", "most-confident", "vote", "de", "greedy", "stack"}
    mean = np.mean([member.logits("test").values for member in run.members()], axis=0)
    assert record["methods"]["mean"]["test"] == (mean.argmax(axis=1) == run.split("test").labels).mean()


def test_the_tables_and_the_verdict(tmp_path, capsys):
    run = simulated_run(tmp_path / "run", RARE)
    assert main([str(run.folder), "--method", "vote", "--details", *QUICK]) == 0
    printed, fitted = capsys.readouterr().out, Ensemble.open(run)
    vote, gain = fitted.methods["vote"], fitted.gain
    assert re.search(rf"vote \(chosen\) +3 +{100 * vote.dev:.1f} +{100 * vote.cv:.1f} +{100 * vote.test:.1f}", printed)
    assert f"{100 * gain.difference:+.1f} points, 95% interval {100 * gain.interval[0]:+.1f} to" in printed
    assert gain.difference == pytest.approx(vote.test - fitted.methods["best"].test)
    assert "untuned test" in printed and "optimistic" in printed and f"above {vote.threshold:.3f}" in printed


def test_the_files_give_the_reported_score(tmp_path):
    run = simulated_run(tmp_path / "run", replace(QUIZ, answers_file="subtaskB_answers.csv"))
    fitted, said = quick_fit(run)
    test = run.split("test")
    gold = {row_id: "ABC"[label] for row_id, label in zip(test.ids, test.labels, strict=True)}
    answers = csv_rows(run.ensemble_folder / "subtaskB_answers.csv")
    assert [row_id for row_id, _ in answers] == test.ids and "Warning" not in said
    assert np.mean([gold[row_id] == answer for row_id, answer in answers]) == fitted.result.test
    header, *rows = csv_rows(run.ensemble_folder / "test_predictions.csv")
    assert header == ["id", "prediction", "probability_A", "probability_B", "probability_C"]
    assert [row[:2] for row in rows] == answers
    assert [float(row[4]) == 0 for row in rows] == [len(options) == 2 for options in test.choices]
    answered = EnsembleFolder.find(run.folder).answered("test")
    assert (answered.members["m1"] == answered.labels).mean() == fitted.members[1].test
    assert (answered.methods["vote"] == answered.labels).mean() == fitted.methods["vote"].test


def test_a_cut_test_set_is_flagged(tmp_path):
    task = replace(QUIZ, answers_file="subtaskB_answers.csv")
    fitted, said = quick_fit(simulated_run(tmp_path / "run", task, subset_of={"test": 1000}))
    assert fitted.test_is_subset and "Warning: --max-eval cut the test set to 120 rows" in said


def without_test_scores(value):
    if isinstance(value, dict):
        scores = ("test", "test_interval", "precision", "recall", "f1", "gain")
        return {key: without_test_scores(each) for key, each in value.items() if key not in scores}
    return [without_test_scores(each) for each in value] if isinstance(value, list) else value


def test_test_labels_change_nothing_but_test_scores(tmp_path):
    logits, labels = simulate([2.0, 1.8, 1.0], 240, shares=[0.75, 0.25])
    flipped = np.concatenate([labels[:120], 1 - labels[120:]])
    runs = [
        store_run(tmp_path / "true", RARE, logits, labels),
        store_run(tmp_path / "flipped", RARE, logits, flipped),
        store_run(tmp_path / "none", RARE, logits, labels, test_labels=False),
    ]
    true, false, unlabelled = (quick_fit(run, skip=[], max_members=2)[0].model_dump(mode="json") for run in runs)
    assert without_test_scores(true) == without_test_scores(false) == without_test_scores(unlabelled)
    assert len({(run.ensemble_folder / "test_predictions.csv").read_text() for run in runs}) == 1
    assert true["methods"]["de"]["test"] > 0.6 > false["methods"]["de"]["test"]
    assert unlabelled["methods"]["de"]["test"] is None and unlabelled["gain"] is None


def test_max_members_limits_every_method_and_each_size_is_scored(tmp_path):
    fitted, _ = quick_fit(simulated_run(tmp_path / "run", skills=[1, 2, 1, 2.1, 1], rows=1200), max_members=2)
    for result in fitted.methods.values():
        assert {name for name, weight in result.weights.items() if weight} <= {"m1", "m3"}
    assert [size.size for size in fitted.sizes] == [1, 2, 3, 4, 5]
    assert (fitted.sizes[0].cv, fitted.sizes[1].cv) == (fitted.methods["best"].cv, fitted.methods["stack"].cv)


def test_collapsed_and_broken_members_are_left_out_with_a_word(tmp_path):
    logits, labels = simulate([2, 2, 2, 2, 0, -2, 2], 2000)
    logits[1] = [0.3, 0.1]
    logits[2, 7, 0], logits[3, 1003, 1], logits[6, 2, 0] = np.nan, np.inf, -np.inf
    fitted, said = quick_fit(store_run(tmp_path / "run", REVIEWS, logits, labels))
    reasons = {member.name: member.reason for member in fitted.left_out}
    assert [member.name for member in fitted.members] == ["m0"] and fitted.chosen == "best"
    assert "one answer" in reasons["m1"] and "no better than chance" in reasons["m4"] and "order" in reasons["m5"]
    assert "dev logits are not finite at id 'r7'" in reasons["m2"] and "test logits" in reasons["m3"]
    assert said.count("is left out") == 6


def test_a_member_that_only_lacks_a_threshold_is_kept(tmp_path):
    logits, labels = simulate([2.5, 1], 600, shares=[0.85, 0.15])
    logits[0] = logits[0] / 10 + [1.5, 0]
    fitted, _ = quick_fit(store_run(tmp_path / "run", RARE, logits, labels))
    assert fitted.members[0].untuned.test == 0 and fitted.members[0].test > 0.75


def test_when_no_member_is_any_good(tmp_path):
    labels = np.arange(40) % 2
    fitted, said = quick_fit(store_run(tmp_path / "flat", REVIEWS, np.zeros((2, 40, 2)), labels))
    assert len(fitted.members) == 2 and "no member has learnt" in said
    with pytest.raises(InputError, match="No member can be used"):
        quick_fit(store_run(tmp_path / "nan", REVIEWS, np.full((2, 40, 2), np.nan), labels))


def test_an_unfinished_run(tmp_path):
    run = simulated_run(tmp_path / "run", finished=False)
    (run.member("m0").folder / "test.parquet").unlink()
    fitted, said = quick_fit(run)
    assert [member.name for member in fitted.members] == ["m1", "m2"] and fitted.result.test > 0.7
    assert "has not finished" in said and "m0 is left out: its search has not ended" in said
    assert not run.ensemble_is_stale()

    for name in ("m1", "m2"):
        (run.member(name).folder / "test.parquet").unlink()
    assert run.ensemble_is_stale()
    fitted, said = quick_fit(run)
    assert len(fitted.members) == 3 and fitted.result.test is None and "no test scores" in said
    written = sorted(path.name for path in run.ensemble_folder.iterdir())
    assert written == ["dev_answers.parquet", "ensemble.json", "landmarks.npy"]
    assert "Chosen" in summary(fitted)

    shutil.rmtree(run.folder / "members")
    with pytest.raises(InputError, match="no member yet"):
        quick_fit(run)


def test_runs_combine_by_id_and_label_name(tmp_path):
    logits, labels = simulate([1.5, 1.6], 200, 3)
    together, _ = quick_fit(store_run(tmp_path / "both", TOPICS, logits, labels))
    first = store_run(tmp_path / "one", TOPICS, logits[:1], labels)
    turned = replace(TOPICS, labels=("dog", "fish", "cat"))
    second = store_run(tmp_path / "two", turned, logits[1:, :, [1, 2, 0]], (labels - 1) % 3)
    dev = second.member("m0").logits("dev")
    second.member("m0").write_logits("dev", type(dev)(dev.ids[::-1], dev.labels[::-1], dev.values[::-1]))
    apart, _ = quick_fit(first, second, out=tmp_path / "out")
    assert [member.name for member in apart.members] == ["one.m0", "two.m0"]
    assert [run.path for run in apart.runs] == ["../one", "../two"]
    for name, result in together.methods.items():
        assert (apart.methods[name].cv, apart.methods[name].test) == (result.cv, result.test)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"word": "other"}, r"b.m0 was scored on other dev texts than a.m0, though they share 120 ids \('r0'"),
        ({"rows": 230}, r"dev rows of b.m0 are not those of a.m0: they lack 5 ids \('r115', 'r116', 'r117', ...\)"),
        ({"task": TOPICS}, "b.m0 has the labels cat, dog, fish"),
    ],
)
def test_runs_on_other_data_are_refused(tmp_path, other, message):
    with pytest.raises(InputError, match=message):
        quick_fit(simulated_run(tmp_path / "a"), simulated_run(tmp_path / "b", **other))


def test_one_model_against_the_max_ensemble_for_each_separate_value(tmp_path):
    logits, labels = simulate([2.0, 1.8, 1.7, 1.6], 400, shares=[0.8, 0.2])
    run = store_run(tmp_path / "run", RARE, logits[:0], labels)
    for index, values in enumerate(logits):
        separate = {"sampling": ["none", "under"][index % 2]}
        add_member(run, f"m{index}", {"dev": values[:200], "test": values[200:]}, separate=separate)
    fitted, _ = quick_fit(run)

    def precision_and_recall(says_yes):
        right = (says_yes & (labels[200:] == 1)).sum()
        return right / says_yes.sum(), right / labels[200:].sum()

    under = fitted.separate[1]
    of_yes = 1 / (1 + np.exp(logits[1::2, 200:, 0] - logits[1::2, 200:, 1]))
    assert (under.setting, under.members) == ({"sampling": "under"}, ["m1", "m3"])
    assert (under.max.untuned.precision, under.max.untuned.recall) == precision_and_recall(of_yes.sum(axis=0) > 1)
    alone = np.mean([precision_and_recall(each > 0.5) for each in of_yes], axis=0)
    assert (under.one_model.precision, under.one_model.recall) == pytest.approx(alone)
    assert re.search(rf"sampling = under +2 +{100 * alone[0]:.1f} / {100 * alone[1]:.1f}", summary(fitted))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "avg"], "no method 'avg'"),
        (["--max-members", "0"], "--max-members is 0"),
        (["--metric", "f1"], "needs two classes"),
        (["--out", "mine"], "would overwrite"),
        (["--out", "mine/test_predictions.csv"], "no writable folder"),
        (["--out", "run"], "is a run"),
        (["run"], "named twice"),
        (["mine"], "not a run"),
    ],
)
def test_bad_flags_exit_with_2_and_write_nothing(tmp_path, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    simulated_run(tmp_path / "run", TOPICS)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "test_predictions.csv").write_text("precious")
    before = sorted(tmp_path.rglob("*"))
    assert main(["run", *flags]) == 2
    assert message in capsys.readouterr().err and sorted(tmp_path.rglob("*")) == before


def test_a_failed_write_leaves_the_earlier_fit_whole(tmp_path, monkeypatch):
    run = simulated_run(tmp_path / "run")
    quick_fit(run, method="best")
    before = {path: path.read_bytes() for path in run.ensemble_folder.iterdir()}

    def full_disk(path, text):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("tune_almen.store.ensembles.write_text", full_disk)
    with pytest.raises(OSError, match="No space"):
        quick_fit(run, method="vote")
    assert {path: path.read_bytes() for path in run.ensemble_folder.iterdir()} == before


@pytest.mark.parametrize(("change", "message"), [({"format_version": 99}, "Upgrade"), ({"methods": 3}, "damaged")])
def test_a_newer_or_damaged_record_is_refused(tmp_path, change, message):
    (tmp_path / "ensemble.json").write_text(json.dumps({"format_version": 1, **change}))
    with pytest.raises(InputError, match=message):
        Ensemble.open(tmp_path)


@pytest.mark.parametrize("metric", ["macro-f1", "mcc", "roc-auc"])
def test_multiple_choice_is_scored_over_the_options_positions(tmp_path, metric):
    logits, labels = simulate([1.8, 1.5], 120, 3, ragged=True)
    ensemble, _ = quick_fit(store_run(tmp_path, QUIZ, logits, labels), metric=metric, skip=[])
    # The temperature rescales the probabilities that ROC AUC ranks.
    mean = logits[:, 60:].mean(axis=0) / ensemble.methods["mean"].temperature
    assert ensemble.methods["mean"].test == pytest.approx(METRICS[metric].score(mean, labels[60:]))
    assert all(0 < method.cv <= 1 for method in ensemble.methods.values())
