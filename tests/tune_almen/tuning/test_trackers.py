"""A real MLflow store, and W&B offline."""

import json
import socket
import struct
import sys

import pytest

from almen_runtime.errors import InputError
from tests.ensemble.pools import quick_fit
from tune_almen import tracking
from tune_almen.tracking import track_report
from tune_almen.tracking.entries import ensemble_entry
from tune_almen.tracking.to_mlflow import MLflowTracker

OPTIONS = {"learning_rates": [3e-3, 0.3, 1e30], "epochs": 2}


@pytest.fixture(autouse=True)
def places(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    settings = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        **{f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def interrupted_then_finished(inline, monkeypatch, tracker):
    def stop_in_the_second_trial(job, report):
        if len(inline.jobs) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(tracking, "_PATIENCE_AFTER_INTERRUPT", 120)
    inline.hook = stop_in_the_second_trial
    with pytest.raises(KeyboardInterrupt):
        inline(**OPTIONS, track=tracker)
    inline.hook = lambda job, report: None
    run = inline(out=inline.folder.rename(inline.folder.with_name("moved")), **OPTIONS, track=tracker)
    assert not [line for line in inline.said if line.startswith("Warning") and tracker in line]
    assert [trial.status for trial in run.trials()] == ["completed", "pruned", "diverged"]
    ensemble, _ = quick_fit(run)
    (run.folder / "report.html").write_text("<p>The report</p>")
    track_report(run, run.folder / "report.html")
    return run, ensemble


def test_mlflow_gets_one_copy_of_a_resumed_search_with_its_ensemble_and_report(inline, monkeypatch):
    run, ensemble = interrupted_then_finished(inline, monkeypatch, "mlflow")
    from mlflow import MlflowClient

    client = MlflowClient()
    *children, search = client.search_runs([client.get_experiment_by_name("tune-almen").experiment_id])
    assert (search.info.status, search.data.params["training.epochs"]) == ("FINISHED", "2")
    assert search.data.metrics["best_dev_score"] == run.members()[0].info.dev_score
    assert search.data.metrics["ensemble_test_score"] == ensemble.result.test
    assert {each.path for each in client.list_artifacts(search.info.run_id)} == {
        *("trials.csv", "ensemble.json", "report.html")
    }
    for trial in run.trials():
        (child,) = (each for each in children if each.info.run_name == trial.name)
        assert child.data.tags["mlflow.parentRunId"] == search.info.run_id
        assert child.data.params == {key: str(value) for key, value in trial.config.items()}
        assert child.data.tags["status"] == trial.status
        assert child.info.status == ("FAILED" if trial.status == "diverged" else "FINISHED")
        for name in ("dev_score", "dev_loss", "train_loss"):
            curve = sorted((each.step, each.value) for each in client.get_metric_history(child.info.run_id, name))
            assert curve == [(each.step, each.scores[name]) for each in trial.evaluations]
    assert len(children) == 3

    MLflowTracker("moved", "unknown-here").send(ensemble_entry(ensemble.folder))
    (alone,) = client.search_runs([search.info.experiment_id], "tags.`tune_almen.search` = 'unknown-here'")
    assert (alone.info.status, alone.data.metrics["ensemble_test_score"]) == ("FINISHED", ensemble.result.test)


def offline_records(path):
    """A .wandb file is a LevelDB log of protocol buffers, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, parts = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if 2**15 - place % 2**15 < 7:
            place += 2**15 - place % 2**15
            continue
        length, kind = struct.unpack_from("<HB", content, place + 4)
        parts, place = parts + content[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def test_wandb_gets_one_copy_of_a_resumed_search_with_its_ensemble_and_report(inline, monkeypatch, tmp_path):
    run, ensemble = interrupted_then_finished(inline, monkeypatch, "wandb")

    def values(items):
        return {each.key or each.nested_key[0]: json.loads(each.value_json) for each in items}

    files = {path: list(offline_records(path)) for path in tmp_path.glob("wandb/offline-run-*/*.wandb")}
    named = {next(each.run.display_name for each in found if each.HasField("run")): found for found in files.values()}
    assert len(files) == len(named) == 6
    assert len({each.run.run_group for found in files.values() for each in found if each.HasField("run")}) == 1
    for trial in run.trials():
        records = named[trial.name]
        assert values(item for each in records for item in each.config.update).items() >= trial.config.items()
        curve = [values(each.history.item) for each in records if each.HasField("history")]
        assert [(row["step"], row["dev_score"]) for row in curve] == [(e.step, e.score) for e in trial.evaluations]
        assert values(item for each in records for item in each.summary.update)["status"] == trial.status
    summary = values(item for each in named["ensemble"] for item in each.summary.update)
    assert summary["ensemble_test_score"] == ensemble.result.test
    assert ["The report" in path.read_text() for path in tmp_path.glob("wandb/offline*/files/media/html/*")] == [True]


@pytest.mark.parametrize("hangs", [False, True], ids=["refuses", "hangs"])
def test_a_tracker_that_is_down_stops_no_search(inline, monkeypatch, hangs):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if hangs:
            server.listen()
            monkeypatch.setattr(tracking, "PATIENCE_SECONDS", 2)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert inline(learning_rates=[3e-3], epochs=1, track="mlflow").finished
    assert "mlflow lacks some of" in inline.said[-1]
    assert ("did not answer" in inline.said[-1]) if hangs else ("mlflow cannot be told" in "".join(inline.said))


def test_a_tracker_that_is_not_installed_is_named_before_any_work(inline, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r'pip install "\.\[wandb\]"'):
        inline(track="wandb")
    assert not inline.folder.exists()
