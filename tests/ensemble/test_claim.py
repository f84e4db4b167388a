import json
import random
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

import almen
from ensemble.display.summary import summary
from ensemble.evaluation.luck import OWN_NOISE, luck_of_the_best
from tests.ensemble.pools import REVIEWS, quick_fit, simulate, store_run
from tests.made_up_rows import word
from tests.searches import ROOT
from tune_almen.kinds import metric_of
from tune_almen.search import search
from tune_almen.store.trials import Evaluation


@pytest.mark.parametrize(("count", "spread"), [(3, 0), (10, 0), (40, 0), (10, 1), (40, 1), (10, 20)])
def test_the_luck_that_is_estimated_is_about_the_luck_that_was_had(count, spread):
    """The standard error is 1, and the true scores lie `spread` apart."""
    draw, had, estimated = np.random.default_rng(0), [], []
    for _ in range(200):
        noise = draw.normal(0, OWN_NOISE, count)
        scores = draw.normal(0, spread, count) + noise
        had.append(noise[scores.argmax()])
        estimated.append(luck_of_the_best(scores, 1, 0))
    assert np.mean(estimated) == pytest.approx(np.mean(had), abs=0.25)


def test_no_luck_is_counted_without_a_close_rival_that_differs():
    assert [luck_of_the_best(np.array(scores), 0.02, 0) for scores in ([0.8], [0.75] * 9)] == [0, 0]
    assert luck_of_the_best(np.array([0.8, 0.5, 0.6]), 0.02, 0) < 0.05


def run_with_rivals(folder, metric, rivals, **record):
    run = store_run(folder, replace(REVIEWS, metric=metric), *simulate([1.2], 400), test_labels=False, **record)
    stored = json.loads(next((ROOT / "tests/fixtures/format-1/run/trials").glob("*.json")).read_text())
    evaluations = [asdict(Evaluation(step, step, score, 0.5)) for step, score in enumerate(rivals, start=1)]
    stored |= {"name": "m0-1", "group": "m0", "status": "completed", "evaluations": evaluations}
    (folder / "trials").mkdir(exist_ok=True)
    (folder / "trials" / "m0-1.json").write_text(json.dumps(stored))
    return run


@pytest.mark.parametrize(("metric", "sign"), [("accuracy", 1), ("log-loss", -1)])
def test_a_member_that_won_narrowly_on_dev_is_expected_to_do_worse(tmp_path, metric, sign):
    close, _ = quick_fit(run_with_rivals(tmp_path / "close", metric, 0.7 + sign * np.linspace(0, 0.08, 20)))
    clear, _ = quick_fit(run_with_rivals(tmp_path / "clear", metric, [0.5, 0.5 + sign * 0.3]))
    assert close.result.cv == clear.result.cv == pytest.approx(clear.expected, abs=2e-3)
    assert 0.015 < close.corrections.luck == pytest.approx(sign * (close.result.cv - close.expected))
    assert sign * sum(close.expected_interval) < sign * sum(clear.expected_interval) - 0.03
    assert np.ptp(close.expected_interval) > np.ptp(clear.expected_interval)
    assert almen.load(close).score == close.expected and "for that picking" in summary(close)
    assert f": {metric_of(close.task).show(close.expected)}, by cross-validation" in summary(close)


@pytest.mark.parametrize("folds", [1, 5])
def test_with_few_rows_of_every_class_the_refit_is_expected_to_gain(tmp_path, folds):
    """Each class has eight words, and a row has two of them. So each further row teaches something."""
    chance = random.Random(0)
    words = {f"class {number}": [word(chance, 4) for _ in range(8)] for number in range(30)}

    def rows(counts):
        labels = np.repeat(list(words), counts)
        return pd.DataFrame({"text": [" ".join(chance.sample(words[each], 2)) for each in labels], "label": labels})

    def fitted_to(train):
        options = {"out": tmp_path / str(len(train)), "folds": folds, "metric": "accuracy", "notify": lambda _: None}
        return quick_fit(search({"probes": []}, train=train, quick_members=True, **options), skip=["de", "greedy"])[0]

    even, uneven = fitted_to(rows(5)), fitted_to(rows([2, 10] * 15))
    assert 0.02 < even.corrections.refit_gain == pytest.approx(even.expected - even.result.cv)
    assert "for the refit" in summary(even) and uneven.expected == uneven.result.cv
