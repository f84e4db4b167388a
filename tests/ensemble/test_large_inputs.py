import os
import tracemalloc

import pandas as pd
import pytest

from almen_runtime.errors import InputError, WorkError
from almen_runtime.prediction.writers import WRITERS, write_predictions
from almen_runtime.tables import blocks, read_table
from ensemble.predict import Predictor, predict, predict_to_file
from ensemble.prediction.cluster import _Worker
from tests.ensemble.pools import quick_fit
from tests.searches import finish, start, thorough
from tests.tune_almen.tuning.test_cluster import NODE, cluster, head  # noqa: F401
from tune_almen.tuning.local_ray import local_ray


def many_rows(moved, count):
    texts = pd.read_csv(moved / "test.csv")["text"].sample(count, replace=True, random_state=0)
    (texts + " " + texts.values[::-1]).to_csv(moved / f"{count}.csv", index=False)
    return moved / f"{count}.csv"


def test_rows_stay_in_order_and_the_memory_stays_flat(moved, monkeypatch):
    quick_fit(moved / "run", method="best")
    predictor, peaks = Predictor.load(moved / "run"), []
    expected = predictor.predict(many_rows(moved, 1000))
    monkeypatch.setattr(blocks, "LARGE_BYTES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 200)
    for count in (6000, 1000):
        path = many_rows(moved, count)
        tracemalloc.start()
        assert predictor.write(path, moved / "out.jsonl") == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < 1.5 * peaks[1]
    pd.testing.assert_frame_equal(pd.read_json(moved / "out.jsonl", lines=True, dtype=False), expected, atol=1e-5)


@pytest.mark.parametrize("suffix", WRITERS)
def test_blocks_make_one_table_even_if_the_first_has_only_empty_answers(suffix, tmp_path):
    parts = [
        {"id": ["1"], "prediction": [None]},
        {"id": ["2"], "prediction": [[]]},
        {"id": ["3"], "prediction": [["a"]]},
    ]
    write_predictions(tmp_path / f"out{suffix}", iter(parts))
    assert read_table(tmp_path / f"out{suffix}").cells == [["1", "2", "3"], ["", "[]", '["a"]']]
    assert len(list(tmp_path.iterdir())) == 1


@thorough
def test_a_cluster_of_two_nodes_gives_the_same_answers(cluster, moved, monkeypatch):  # noqa: F811
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Or other tests would leave the workers no time.
    quick_fit(moved / "run", method="mean", max_members=2)
    for _ in range(2):
        cluster.add_node(num_cpus=1, **NODE)
    source = many_rows(moved, 2500)
    _, said = finish(
        start("ensemble.predict", moved / "run", source, "--out", moved / "out.csv", "--address", cluster.address)
    )
    assert "on 2 workers" in said and "2,500 of 2,500 rows" in said
    predict_to_file(moved / "run", source, moved / "here.csv")
    pd.testing.assert_frame_equal(pd.read_csv(moved / "out.csv"), pd.read_csv(moved / "here.csv"), atol=1e-5)


@thorough
def test_a_worker_that_dies_is_replaced_a_few_times_and_not_for_ever(moved, monkeypatch):
    quick_fit(moved / "run", method="best")

    def dies_in(method, deaths):
        """It notes each life in a file."""
        lives = moved / f"{method}-{deaths}"

        def dying(self, *arguments):
            with lives.open("a") as file:
                file.write(".")
            if len(lives.read_text()) <= deaths:
                os._exit(1)
            return getattr(_Worker, method)(self, *arguments)

        monkeypatch.setattr("ensemble.prediction.cluster._Worker", type("Dying", (_Worker,), {method: dying}))
        return lives

    monkeypatch.setenv("RAY_worker_niceness", "0")
    with local_ray(1):
        dies_in("__call__", 1)
        answers = predict(moved / "run", moved / "test.csv", address="auto")
        pd.testing.assert_frame_equal(answers, predict(moved / "run", moved / "test.csv"), atol=1e-5)
        for method in ("__call__", "__init__"):
            lives = dies_in(method, 6)
            with pytest.raises(WorkError, match="keeps dying"):
                predict(moved / "run", moved / "test.csv", address="auto")
            assert len(lives.read_text()) <= 4


def test_the_input_is_checked_before_a_cluster_is_sought(moved):
    with pytest.raises(InputError, match="no column 'review'"):
        predict(moved / "run", moved / "test.csv", text="review", address="127.0.0.1:9")
    with pytest.raises(InputError, match="No Ray cluster answers"):
        predict(moved / "run", moved / "test.csv", address="127.0.0.1:9")
