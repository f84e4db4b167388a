"""A real MLflow store, and W&B offline."""

import io
import json
import shutil
import socket
import struct
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from almen_runtime.errors import InputError
from tests.ensemble.pools import quick_fit
from tests.searches import ROOT
from tune_almen import tracking
from tune_almen.store.run import Run
from tune_almen.tracking import track_report
from tune_almen.tracking.entries import Entry, ensemble_entry
from tune_almen.tracking.sender import Sender
from tune_almen.tracking.to_mlflow import MLflowTracker
from tune_almen.tracking.to_wandb import WandbTracker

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


@pytest.fixture
def sender(tmp_path):
    """Makes the sender of a finished run of four trials, in this process. `sender.said` has what they print."""
    folder = shutil.copytree(ROOT / "tests/fixtures/release-6f92c68/reviews", tmp_path / "run")
    (folder / "tracking").mkdir()
    (folder / "tracking/id").write_text("an id")

    def make(tracker):
        return Sender(tracker, folder, "run", make.said)

    make.said = io.StringIO()
    return make


def mlflow_statuses(experiment):
    from mlflow import MlflowClient

    runs = MlflowClient().search_runs([MlflowClient().get_experiment_by_name(experiment).experiment_id])
    return [run.info.status for run in runs]


def test_mlflow_gets_the_trials_though_it_cannot_store_a_file(sender, tmp_path):
    from mlflow import MlflowClient

    (tmp_path / "artifacts").write_text("in the way")
    MlflowClient().create_experiment("tune-almen", str(tmp_path / "artifacts"))
    mlflow = sender("mlflow")
    assert not mlflow.send(mlflow.search(None))
    assert "mlflow cannot be told of the search" in sender.said.getvalue()
    assert mlflow_statuses("tune-almen") == ["FINISHED"] * 5
    (tmp_path / "artifacts").unlink()
    assert mlflow.send(mlflow.search(None))
    assert len(list(tmp_path.glob("artifacts/*/artifacts/trials.csv"))) == 1


def test_a_deleted_experiment_stays_deleted_and_the_next_name_gets_the_whole_run(sender):
    from mlflow import MlflowClient

    client = MlflowClient()
    client.delete_experiment(client.create_experiment("tune-almen"))
    mlflow = sender("mlflow")
    assert mlflow.send(mlflow.search("running"))
    assert len(mlflow_statuses("tune-almen-2")) == 5
    client.delete_experiment(client.get_experiment_by_name("tune-almen-2").experiment_id)
    assert [mlflow.send(mlflow.search(None)) for _ in range(2)] == [False, True]
    assert mlflow_statuses("tune-almen-3") == ["FINISHED"] * 5
    assert "experiment tune-almen-3" in sender.said.getvalue()


def test_wandb_when_disabled_gets_nothing_and_misses_nothing_later(sender, monkeypatch, tmp_path):
    run = Run.open(tmp_path / "run")
    for mode, written in (("disabled", 0), ("offline", 5)):
        monkeypatch.setenv("WANDB_MODE", mode)
        said = []
        tracking.track_finished(run, ("wandb",), said.append)
        assert [line.split()[0] for line in said] == ["Tracked"]
        assert len(list(tmp_path.glob("wandb/offline-run-*"))) == written


@pytest.fixture
def wandb_server(monkeypatch, tmp_path):
    """It stands in for the client and its server, which cannot run on loopback. `steps` has each run's curve."""
    settings = SimpleNamespace(mode="online", base_url="first", entity=None, root_dir=str(tmp_path))
    server = SimpleNamespace(settings=settings, steps={}, deleted=set())

    def init(id, **_):
        if id in server.deleted:
            raise ConnectionError("The run was deleted.")
        run, steps = Mock(), server.steps.setdefault(id, [])
        run.log = lambda scores: steps.append(scores["step"])
        return run

    errors = SimpleNamespace(Error=ConnectionError)
    monkeypatch.setitem(
        sys.modules, "wandb", SimpleNamespace(setup=lambda: server, init=init, Settings=dict, errors=errors)
    )
    monkeypatch.setenv("WANDB_PROJECT", "first")
    return server


def send_to_wandb(folder, state, steps):
    WandbTracker(folder, "an id").send(Entry("trial", "one", state, curve={step: {} for step in steps}))


@pytest.mark.parametrize("other", [{"base_url": "other"}, {"entity": "other"}, {"mode": "offline"}, {}])
def test_each_destination_in_wandb_gets_a_trial_once(wandb_server, monkeypatch, tmp_path, other):
    for _ in range(2):
        send_to_wandb(tmp_path, "finished", [1, 2])
    vars(wandb_server.settings).update(other)
    monkeypatch.setenv("WANDB_PROJECT", "first" if other else "other")
    for _ in range(2):
        send_to_wandb(tmp_path, "finished", [1, 2])
    assert list(wandb_server.steps.values()) == [[1, 2, 1, 2]]


def test_a_trial_whose_run_was_deleted_in_wandb_goes_on_in_a_new_one_with_its_whole_curve(wandb_server, tmp_path):
    for steps in range(1, 6):
        wandb_server.deleted |= set(wandb_server.steps)
        send_to_wandb(tmp_path, "stopped", range(steps))
    send_to_wandb(tmp_path, "finished", range(6))
    assert list(wandb_server.steps.values()) == [list(range(steps)) for steps in (1, 2, 3, 4, 6)]
